"""Where the server listens and how much it takes on. Vertex AI sets the AIP_ variables."""

import socket
from collections.abc import Mapping
from typing import NamedTuple

from modules.errors import InputError

_TF_SERVING_PORT = 8501
_VERTEX_PORT = 8080
# Google's load balancers keep a connection for ten minutes.
VERTEX_IDLE_SECONDS = 620


class Limits(NamedTuple):
    body_bytes: int = 10 * 2**20
    pending_requests: int = 1024
    header_seconds: float = 10
    body_seconds: float = 30
    # Longer than a proxy's, which would otherwise reuse a connection as it closes.
    idle_seconds: int = 65
    drain_seconds: int = 25

    @property
    def pending_bytes(self) -> int:
        return 16 * self.body_bytes


class VertexRoutes(NamedTuple):
    health: str | None = None
    predict: str | None = None


def vertex_routes(environment: Mapping[str, str]) -> VertexRoutes:
    endpoint, model = environment.get("AIP_ENDPOINT_ID"), environment.get("AIP_DEPLOYED_MODEL_ID")
    default = f"/v1/endpoints/{endpoint}/deployedModels/{model}" if endpoint and model else None
    return VertexRoutes(
        environment.get("AIP_HEALTH_ROUTE") or default,
        environment.get("AIP_PREDICT_ROUTE") or (default and f"{default}:predict"),
    )


def is_on_vertex(environment: Mapping[str, str]) -> bool:
    return any(environment.get(name) for name in ("AIP_HTTP_PORT", "AIP_PREDICT_ROUTE"))


def address(host: str | None, port: int | None, environment: Mapping[str, str]) -> tuple[str, int]:
    """Loopback, unless told otherwise or run as a Vertex container."""
    on_vertex = is_on_vertex(environment)
    default = environment.get("AIP_HTTP_PORT") or (_VERTEX_PORT if on_vertex else _TF_SERVING_PORT)
    chosen = str(default if port is None else port)
    if not chosen.isdecimal() or int(chosen) > 65535:
        raise InputError(f"'{chosen}' is not a port. Give --port a number from 0 to 65535.")
    return host or ("0.0.0.0" if on_vertex else "127.0.0.1"), int(chosen)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise InputError(
            f"cannot listen on {host}, port {port}: {cause}. Choose another --port or --host."
        ) from None
