"""`tfxpress serve` against plain FastAPI handlers, with clients that send one row each."""

import argparse
import asyncio
import contextlib
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import uvloop

from benchmarks.common import ROOT, TFXPRESS
from benchmarks.prediction.setup import INSTANCE, add_model_dir, natality_model


class Figures(NamedTuple):
    rate: float
    p50: float
    p99: float


@contextlib.contextmanager
def server(command: Sequence[object]) -> Iterator[int]:
    """Runs the command with a free port as its last word."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [*map(str, command), str(port)]
    with subprocess.Popen(words, cwd=ROOT, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            yield port
        finally:
            process.terminate()


async def client(port: int, path: str, seconds: float) -> list[float]:
    """Bare sockets: an HTTP library would take more of the machine than the server does."""
    body = json.dumps({"instances": [INSTANCE]})
    request = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n\r\n{body}"
    ).encode()
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    latencies = []
    end = time.perf_counter() + seconds
    while (started := time.perf_counter()) < end:
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        reply = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
        assert head.startswith(b"HTTP/1.1 200") and b'"weight"' in reply, reply
        latencies.append(time.perf_counter() - started)
    writer.close()
    return latencies


async def load(port: int, path: str, clients: int, seconds: float) -> Figures:
    started = time.perf_counter()
    each = await asyncio.gather(*(client(port, path, seconds) for _ in range(clients)))
    elapsed = time.perf_counter() - started
    latencies = np.concatenate(each) * 1000
    return Figures(len(latencies) / elapsed, *np.percentile(latencies, [50, 99]))


def measure(name: str, port: int, path: str, clients: int, seconds: float) -> tuple[Figures, float]:
    for warm_up in (1, clients):
        uvloop.run(load(port, path, warm_up, 1))
    busy = uvloop.run(load(port, path, clients, seconds))
    lone = uvloop.run(load(port, path, 1, seconds / 3)).p50
    print(f"{name:<22}{busy.rate:>11,.0f}{busy.p50:>9.1f}{busy.p99:>9.1f}{lone:>13.2f}", flush=True)
    return busy, lone


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=15, help="for each server")
    add_model_dir(parser)
    arguments = parser.parse_args()
    sizes = (arguments.clients, arguments.seconds)
    with tempfile.TemporaryDirectory() as folder:
        model = natality_model(arguments, Path(folder))
        heading = f"{arguments.clients} clients"
        print(f"{heading:<22}{'requests/s':>11}{'p50 ms':>9}{'p99 ms':>9}{'lone p50 ms':>13}")
        serve = [*TFXPRESS, "serve", "natality", "--model-dir", model]
        path = "/v1/models/natality:predict"
        with server([*serve, "--port"]) as port:
            busy, lone = measure("tfxpress serve", port, path, *sizes)
        with server([*serve, "--log", Path(folder, "log"), "--port"]) as port:
            logged, _ = measure("tfxpress serve --log", port, path, *sizes)
        with server([sys.executable, "-m", "benchmarks.prediction.plain_server", model]) as port:
            plain = {
                style: measure(f"FastAPI, {style}", port, f"/{style.replace(' ', '-')}", *sizes)
                for style in ("def", "async def")
            }
    print(f"The log costs {1 - logged.rate / busy.rate:.1%} of the requests.")
    for style, (their_busy, their_lone) in plain.items():
        print(
            f"Against {style}: {busy.rate / their_busy.rate:.1f}x the requests, "
            f"p99 {busy.p99 - their_busy.p99:+.1f} ms, a lone request {lone - their_lone:+.2f} ms"
        )


if __name__ == "__main__":
    main()
