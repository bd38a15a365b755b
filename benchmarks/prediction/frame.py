"""Prints the seconds that a loaded model takes to predict a CSV file's rows from a DataFrame."""

import sys
import time

import pandas as pd

import tfxpress


def main(model_dir: str, data: str) -> None:
    model, frame = tfxpress.load("natality", model_dir=model_dir), pd.read_csv(data)
    started = time.perf_counter()
    predictions = model.predict(frame)
    print(time.perf_counter() - started)
    assert predictions["weight"].count() == len(frame)


if __name__ == "__main__":
    main(*sys.argv[1:])
