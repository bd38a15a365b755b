"""The routes. The busiest skip FastAPI's validation, which costs more than a batched prediction."""

import time
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.staticfiles import StaticFiles

from components.prediction.log import PredictionLog
from components.prediction.served import ServedModels
from components.prediction.version import ModelVersion
from modules.errors import InputError
from runners.serving import descriptions
from runners.serving.batcher import BATCH_BYTES, Batcher
from runners.serving.bodies import OVERLOADED, Bodies
from runners.serving.metrics import Metrics
from runners.serving.protocol import Reply, error_reply
from runners.serving.settings import Limits, VertexRoutes

_HEADERS = {408: {"Connection": "close"}, 429: {"Retry-After": "1"}}


def create_app(
    name: str,
    models: ServedModels,
    limits: Limits,
    vertex: VertexRoutes,
    log: PredictionLog | None = None,
    always_explains: bool = False,
) -> FastAPI:
    service = _Service(name, models, limits, log)
    app = FastAPI(docs_url=None, redoc_url=None, swagger_ui_oauth2_redirect_url=None)
    bases = ("/v1/models/{name}", "/v1/models/{name}/versions/{version}")
    # Vertex's own routes may look like TF Serving's, so they come first.
    for path in filter(None, [vertex.predict, *(f"{base}:predict" for base in bases)]):
        app.add_route(path, service.explain if always_explains else service.predict, ["POST"])
    for path in filter(None, [vertex.health, "/health"]):
        app.add_route(path, service.health)
    for base in bases:
        app.add_route(f"{base}:explain", service.explain, ["POST"])
        app.add_route(base, service.status)
        app.add_route(f"{base}/metadata", service.metadata)
    app.add_route("/metrics", service.export_metrics)
    app.add_exception_handler(HTTPException, _refusal)
    app.openapi = lambda: descriptions.openapi(name, models.current)  # type: ignore[method-assign]
    _add_page(app, name)
    return app


def _add_page(app: FastAPI, name: str) -> None:
    """Its addresses are relative, so they hold behind a proxy that adds TLS or a path."""
    page = get_swagger_ui_html(
        title=f"tfxpress: {name}",
        openapi_url="openapi.json",
        swagger_js_url="swagger/swagger-ui-bundle.js",
        swagger_css_url="swagger/swagger-ui.css",
        swagger_favicon_url="swagger/favicon-32x32.png",
        # Without `validatorUrl`, Swagger UI may send the page's address to its makers.
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
    )
    app.add_route("/docs", lambda request: page)
    app.add_route("/docs/", lambda request: RedirectResponse("../docs"))
    app.add_route("/", lambda request: RedirectResponse("docs"))
    app.mount("/swagger", StaticFiles(packages=[("fastapi_swagger", "resources")]))


class _Service:
    def __init__(
        self, name: str, models: ServedModels, limits: Limits, log: PredictionLog | None
    ) -> None:
        self._name, self._models, self._limits = name, models, limits
        self._bodies = Bodies(limits)
        # Requests that have arrived whole. One that is still arriving takes no one's place.
        self._waiting = 0
        self._metrics = metrics = Metrics(log)
        metrics.pending.set_function(lambda: self._bodies.in_hand)
        metrics.version.set_function(lambda: models.current.version)
        metrics.broken.set_function(lambda: len(models.broken))
        observers = [metrics.inputs.add, *([log.add] if log else [])]
        lanes = (Batcher(metrics.batch.observe, observers) for _ in range(3))
        self._small, self._large, self._explained = lanes

    async def explain(self, request: Request) -> Response:
        return await self.predict(request, explains=True)

    async def predict(self, request: Request, explains: bool = False) -> Response:
        started = time.perf_counter()
        try:
            reply = await self._admit_and_answer(request, explains)
        except HTTPException as error:
            reply = error_reply(error.status_code, error.detail)
        except InputError as error:
            reply = error_reply(400, str(error))
        self._metrics.requests(reply.status).inc()
        self._metrics.seconds.observe(time.perf_counter() - started)
        return _response(reply)

    async def health(self, request: Request) -> Response:
        return JSONResponse({"status": "ok", "model_version": self._models.current.version})

    async def status(self, request: Request) -> Response:
        states = [descriptions.version_status((await self._model(request)).version)]
        if "version" not in request.path_params:
            states += [descriptions.version_status(*item) for item in self._models.broken.items()]
        return JSONResponse({"model_version_status": states})

    async def metadata(self, request: Request) -> Response:
        model = await self._model(request)
        return JSONResponse(await run_in_threadpool(descriptions.metadata, self._name, model))

    async def export_metrics(self, request: Request) -> Response:
        page = await run_in_threadpool(generate_latest, self._metrics.registry)
        return Response(page, media_type=CONTENT_TYPE_LATEST)

    async def _admit_and_answer(self, request: Request, explains: bool) -> Reply:
        async with self._bodies.of(request) as body:
            if self._waiting >= self._limits.pending_requests:
                raise HTTPException(429, OVERLOADED)
            self._waiting += 1
            try:
                model = await self._model(request)
                lane = self._large if len(body) > BATCH_BYTES else self._small
                if explains:
                    lane, model = self._explained, model.explaining
                reply = await lane.answer(model, body)
            finally:
                self._waiting -= 1
        self._metrics.predictions(model.version).inc(reply.predictions)
        return reply

    async def _model(self, request: Request) -> ModelVersion:
        name = request.path_params.get("name", self._name)
        if name in (f"{self._name}:predict", f"{self._name}:explain"):
            raise HTTPException(405, "predictions take POST.", {"Allow": "POST"})
        if name != self._name:
            raise HTTPException(404, f"there is no model '{name[:100]}'. This is '{self._name}'.")
        version, current = request.path_params.get("version"), self._models.current
        if version is None or version == str(current.version):
            return current
        model = None
        if version.isdecimal() and len(version) < 20:
            model = await run_in_threadpool(self._models.get, int(version))
        if model is None:
            raise HTTPException(
                404,
                f"version {version[:20]} is not available. The served one is {current.version}.",
            )
        return model


async def _refusal(request: Request, error: Any) -> Response:
    response = _response(error_reply(error.status_code, error.detail))
    response.headers.update(error.headers or {})
    return response


def _response(reply: Reply) -> Response:
    return Response(reply.body, reply.status, _HEADERS.get(reply.status), "application/json")
