"""`tfxpress serve`: TF Serving's REST protocol and Vertex AI's container contract."""

import argparse
import logging
import os

from components.prediction.settings import FOR_REQUESTS
from modules.errors import InputError
from runners.commands.log_options import add_log, log_settings
from runners.commands.model_choice import add_explain, add_model_choice, choice_from
from runners.commands.options import add_task
from runners.console.signals import on_stop_signal
from runners.console.terminal import Terminal
from runners.serving.settings import (
    VERTEX_IDLE_SECONDS,
    Limits,
    address,
    is_on_vertex,
    listen,
    vertex_routes,
)
from tfxpress.process import fast_imports

_NO_TASK = "-"
_DEFAULTS = Limits()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task(parser, default=_NO_TASK)
    parser.add_argument(
        "--host", help="the address to listen on (default: 127.0.0.1; on Vertex AI, 0.0.0.0)"
    )
    parser.add_argument(
        "--port", metavar="N", type=int, help="default: $AIP_HTTP_PORT, or 8501; 0 picks a free one"
    )
    add_model_choice(parser)
    add_explain(parser)
    add_log(parser)
    parser.add_argument(
        "--max-body-mb",
        metavar="N",
        type=float,
        default=_DEFAULTS.body_bytes // 2**20,
        help="refuse larger requests with 413 (default: %(default)s)",
    )
    parser.add_argument(
        "--max-pending",
        metavar="N",
        type=int,
        default=_DEFAULTS.pending_requests,
        help="answer 429 while this many requests are waiting (default: %(default)s)",
    )
    parser.epilog = "TASK may be left out with --model-dir, or where AIP_STORAGE_URI is set."


def main(arguments: argparse.Namespace, terminal: Terminal) -> None:
    if arguments.version is None and not arguments.model_dir:
        arguments.model_dir = os.environ.get("AIP_STORAGE_URI")
    if arguments.task == _NO_TASK and not arguments.model_dir:
        raise InputError("name the TASK to serve, or a model with --model-dir or AIP_STORAGE_URI.")
    if not (0 < arguments.max_body_mb <= 1024 and arguments.max_pending > 0):
        raise InputError("--max-body-mb must be above 0 and at most 1024; --max-pending, above 0.")
    arguments.task = None if arguments.task == _NO_TASK else arguments.task
    choice, kept = choice_from(arguments, FOR_REQUESTS), log_settings(arguments)
    limits = Limits(int(arguments.max_body_mb * 2**20), arguments.max_pending)
    if is_on_vertex(os.environ):
        limits = limits._replace(idle_seconds=VERTEX_IDLE_SECONDS)
    # Before the slow imports: Vertex restarts a container whose port stays closed.
    host, port = address(arguments.host, arguments.port, os.environ)
    listener = terminal.enter_context(listen(host, port))
    terminal.quieten_libraries()
    with fast_imports():
        from components.prediction.log import logging_to
        from runners.serving.app import create_app
        from runners.serving.connections import create_server

        models = choice.follow(terminal.note)
    name = models.current.task.name
    log = terminal.enter_context(logging_to(kept, terminal.note))
    app = create_app(name, models, limits, vertex_routes(os.environ), log, arguments.explain)
    server = create_server(app, limits)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    if not terminal.verbose:
        logging.getLogger("uvicorn.error").addHandler(logging.StreamHandler(terminal.err))
    # Uvicorn raises the signal again once it has drained, which would end the process abruptly.
    with models.following(), on_stop_signal(lambda: setattr(server, "should_exit", True)):
        terminal.note(
            f"Serving version {models.current.version} of {name} at"
            f" {url}/v1/models/{name}:predict\nTry it at {url}/docs"
        )
        server.run([listener])
    terminal.note("Stopped.")
