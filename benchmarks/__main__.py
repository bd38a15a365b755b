"""`python -m benchmarks [--output results.json]` runs every speed benchmark, one at a time."""

import subprocess
import sys

for name, arguments in {
    "pipeline": sys.argv[1:],
    "commands": [],
    "sdf_parsing": [],
    "batch_prediction": [],
    "http_serving": [],
    "streaming": [],
    "formats": [],
    "operating": ["files"],
}.items():
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)
