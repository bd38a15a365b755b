"""Saves what a released commit stores, for the tests that every later release must open it.

    uv run python scripts/keep_release.py 6dc7edc 0.1.0
    .ci/other-release python scripts/keep_release.py 6dc7edc 0.1.0

Each writes tests/released/RELEASE-tfx-VERSION.tar.xz: four task files with synthetic data, a work
directory with two versions of each, and what that release predicted and listed.
"""

import contextlib
import importlib.metadata
import io
import os
import random
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Work directories record where they were made, so it is the same place on every machine.
PLACE = Path("/tmp/tfxpress-release")
ROWS = 500

MODULE = """\
import keras
import tensorflow as tf
import tensorflow_transform as tft

from modules.preprocessing import scale_numbers
from modules.tensors import fold_category


def preprocess_fn(inputs):
    city = fold_category(inputs["city"])
    return {
        **scale_numbers(tf.stack([inputs["area"], inputs["area"] / inputs["rooms"]], axis=1)),
        "city": tft.compute_and_apply_vocabulary(city, num_oov_buckets=1),
    }


def build_model(blueprint):
    inputs = blueprint.inputs
    city = keras.layers.Embedding(blueprint.sizes["city"], 4)(inputs["city"])
    joined = keras.layers.concatenate([inputs["numbers"], inputs["numbers_missing"], city])
    hidden = keras.layers.Dense(16, activation="relu")(joined)
    output = keras.layers.Dense(blueprint.outputs, kernel_initializer="zeros")(hidden)
    return keras.Model(inputs, output)
"""


def write_tables() -> None:
    generator = random.Random(0)
    houses, tickets = ["id,area,rooms,city,garden,listed,price"], ["id,note,hours,urgent"]
    for row in range(ROWS):
        area, rooms = round(generator.uniform(20, 200), 1), generator.randint(1, 6)
        city, garden = generator.choice(["Lyon", "Oslo", "Porto"]), generator.choice(["yes", "no"])
        price = 3 * area + 90 * (city == "Oslo") + 30 * (garden == "yes") + generator.gauss(0, 25)
        listed = f"2021-{generator.randint(1, 12):02}-{generator.randint(1, 28):02}"
        houses.append(f"h{row},{area},{rooms},{city},{garden},{listed},{price:.1f}")
        words = generator.sample(["door", "leak", "light", "noise", "paint", "lift", "key"], 4)
        urgent = ("leak" in words) != (generator.random() < 0.1)
        hours = generator.randint(1, 72)
        tickets.append(f"t{row},{' '.join(words)},{hours},{'yes' if urgent else 'no'}")
    Path("houses.csv").write_text("\n".join(houses) + "\n")
    Path("tickets.csv").write_text("\n".join(tickets) + "\n")


def tfxpress(*words: str, saved_as: str = os.devnull) -> None:
    from runners.cli import run_command

    screen = os.dup(1)
    with open(saved_as, "wb") as file:
        os.dup2(file.fileno(), 1)
        status = run_command(words)
        sys.stdout.flush()
        os.dup2(screen, 1)
    if status:
        sys.exit(f"tfxpress {' '.join(words)} ended with status {status}")


def store() -> None:
    write_tables()
    tfxpress("init", "houses.csv", "--label", "price", "--output", "regression.toml")
    tfxpress("init", "tickets.csv", "--label", "urgent", "--output", "text.toml")
    Path("mine.py").write_text(MODULE)
    Path("module.toml").write_text('module = "mine.py"\n' + Path("regression.toml").read_text())
    shutil.copy(PLACE / "source/modules/molecules/sample.sdf.gz", "molecules.sdf.gz")
    inputs = {"regression.toml": "houses.csv", "text.toml": "tickets.csv"}
    inputs |= {"module.toml": "houses.csv", "molecules": "molecules.sdf.gz"}
    os.mkdir("expected")
    for task, data in inputs.items():
        name = task.removesuffix(".toml")
        for version, steps in (("1", 100), ("2", 200)):
            tfxpress("run", task, "--replace-served", "--set", f"train.max_steps={steps}")
            tfxpress("predict", task, data, "--output", f"expected/{name}-{version}.jsonl")
        tfxpress("runs", task, "--json", saved_as=f"expected/{name}-runs.json")
        shutil.rmtree(f"tfxpress-work/{name}/logs")  # They name this machine's libraries.


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def main(commit: str, release: str) -> None:
    tfx = importlib.metadata.version("tfx").rpartition(".")[0]
    target = ROOT / f"tests/released/{release}-tfx-{tfx}.tar.xz"
    target.parent.mkdir(exist_ok=True)
    if not (PLACE / "source").exists():
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as source:
            source.extractall(PLACE / "source")
    sys.path.insert(0, str(PLACE / "source"))
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(PLACE / "user")
    (PLACE / "user").mkdir()
    os.chdir(PLACE / "user")
    store()
    with tarfile.open(target, "w:xz") as kept:
        kept.add(".", filter=anonymous)


if __name__ == "__main__":
    main(*sys.argv[1:])
