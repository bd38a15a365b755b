"""`tfxpress serve`: TF Serving's REST protocol and Vertex AI's container contract."""

import argparse
import logging
import os
from typing import TYPE_CHECKING

from modules.errors import InputError
from runners.commands.model_choice import add_model_choice, chosen_models
from runners.commands.options import add_task, task_from
from runners.console.signals import on_stop_signal
from runners.console.terminal import Terminal, fast_imports
from runners.serving.settings import Limits, address, listen, vertex_routes

if TYPE_CHECKING:
    import socket

    from fastapi import FastAPI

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
    task = None if arguments.task == _NO_TASK else task_from(arguments)
    limits = Limits(int(arguments.max_body_mb * 2**20), arguments.max_pending)
    # Before the slow imports: Vertex restarts a container whose port stays closed.
    host, port = address(arguments.host, arguments.port, os.environ)
    listener = terminal.enter_context(listen(host, port))
    terminal.quieten_libraries()
    with fast_imports():
        from runners.serving.app import create_app

        models = chosen_models(arguments, task, terminal)
    name = (task or models.current.task).name
    app = create_app(name, models, limits, vertex_routes(os.environ))
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    greeting = (
        f"Serving version {models.current.version} of {name} at {url}/v1/models/{name}:predict\n"
        f"Try it at {url}/docs"
    )
    with models.following():
        _run(app, listener, limits, terminal, greeting)
    terminal.note("Stopped.")


def _run(
    app: "FastAPI", listener: "socket.socket", limits: Limits, terminal: Terminal, greeting: str
) -> None:
    import uvicorn

    log = logging.getLogger("uvicorn.error")
    if not terminal.verbose:
        log.addHandler(logging.StreamHandler(terminal.err))
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        # Longer than a load balancer's, which would otherwise reuse a connection as it closes.
        timeout_keep_alive=620,
        timeout_graceful_shutdown=limits.drain_seconds,
    )
    server = uvicorn.Server(config)
    # Uvicorn raises the signal again once it has drained, which would end the process abruptly.
    with on_stop_signal(lambda: setattr(server, "should_exit", True)):
        terminal.note(greeting)
        server.run([listener])
