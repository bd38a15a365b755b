"""`python -m MODULE ...` without the seconds of importing TensorFlow, Beam and TFX each time.

`--serve` imports those libraries, and nothing of tfxpress. Any other call asks that server to
fork, and to run the module with the caller's arguments, environment and output.
"""

import contextlib
import gc
import importlib
import json
import os
import runpy
import socket
import socketserver
import sys
import traceback

LIBRARIES = (
    "tfx.orchestration.kubeflow.v2.container.kubeflow_v2_run_executor",
    "tfx.components",
    "apache_beam.runners.worker.sdk_worker_main",
    "keras",
    "google.cloud.aiplatform_v1",
    "google.cloud.bigquery",
)


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    pass


class Fork(socketserver.StreamRequestHandler):
    def handle(self):
        _, outputs, _, _ = socket.recv_fds(self.request, 1, 2)
        for number, descriptor in enumerate(outputs, 1):
            os.dup2(descriptor, number)
        (option, module, *arguments), environment = json.loads(self.rfile.readline())
        assert option == "-m"
        assert "components" not in sys.modules
        os.environ.clear()
        os.environ.update(environment)
        # Beam starts its workers with `sys.executable`, so they are forked too.
        sys.executable, sys.argv = environment["WARM_PYTHON"], [module, *arguments]
        sys.modules.pop(module, None)
        status = 0
        try:
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        except SystemExit as ended:
            status = ended.code or 0
        except BaseException:
            traceback.print_exc()
            status = 1
        ours = sys.modules.get("components")
        assert ours is None or ours.__file__.startswith(environment["PYTHONPATH"]), ours
        sys.stderr.flush()
        self.wfile.write(str(status).encode())


def serve():
    gc.disable()
    for name in LIBRARIES:
        importlib.import_module(name)
    # Beam's workers would retry their search for credentials for half a minute.
    auth = importlib.import_module("google.auth")
    auth.default = lambda *_, **__: (auth.credentials.AnonymousCredentials(), "my-project")
    gc.freeze()
    gc.enable()
    with Server("warm.socket", Fork) as server, contextlib.suppress(KeyboardInterrupt):
        print("ready", flush=True)
        server.serve_forever()


def call():
    with socket.socket(socket.AF_UNIX) as server:
        server.connect("warm.socket")
        socket.send_fds(server, [b"."], [1, 2])
        server.sendall(json.dumps([sys.argv[1:], dict(os.environ)]).encode() + b"\n")
        sys.exit(int(server.recv(8) or 1))


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["--serve"] else call()
