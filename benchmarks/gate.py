"""How often the gate is wrong, by simulation: `python -m benchmarks.gate`.

Each trial draws 5,000 synthetic evaluation rows and models whose true quality is known, and asks
the Evaluator's own code for its verdict.
"""

import argparse
from collections.abc import Callable

import numpy as np
import pyarrow as pa
from scipy.special import expit

from components.evaluation.gate import Served, judge
from components.evaluation.tally import BEST, CANDIDATE, SERVED, Scores, tally_batch
from modules.model.target import Target
from modules.task.checks import Gate

ROWS, SLICES = 5000, 8
NUMBER, EVEN = Target(deviation=2), Target(classes=["no", "yes"], shares=[0.5, 0.5])
Generator = np.random.Generator
# The labels, the target, and a model whose own error has a given spread.
World = tuple[np.ndarray, Target, Callable[[float], np.ndarray]]


def numbers(generator: Generator, heavy_tails: bool = False) -> World:
    truth = 1.7 * generator.normal(size=ROWS)
    noise = generator.standard_t(3, ROWS) / 3**0.5 if heavy_tails else generator.normal(size=ROWS)
    return truth + noise, NUMBER, lambda spread: truth + spread * generator.normal(size=ROWS)


def classes(generator: Generator) -> World:
    logits = 2 * generator.normal(size=ROWS)
    labels = np.where(generator.random(ROWS) < expit(logits), "yes", "no")
    return labels, EVEN, lambda spread: _both(expit(logits + spread * generator.normal(size=ROWS)))


WORLDS = {
    "Number": numbers,
    "Number, heavy-tailed noise": lambda generator: numbers(generator, heavy_tails=True),
    "Two classes": classes,
}
SPREAD = 0.2


def spread_when_worse(world: Callable[[Generator], World], share: float) -> float:
    """The spread at which a model's expected loss is that share above the usual model's."""

    def loss(spread: float) -> float:
        losses = []
        for seed in range(100):
            labels, target, model = world(np.random.default_rng([1, seed]))
            scores = model(spread)
            errors = scores[:, 1] - (labels == "yes") if target.classes else scores - labels
            losses.append(np.mean(errors**2))
        return float(np.mean(losses))

    spreads = np.linspace(SPREAD, 0.8, 13)
    return float(np.interp((1 + share) * loss(SPREAD), [*map(loss, spreads)], spreads))


def passes(generator: Generator, labels: np.ndarray, target: Target, **models: np.ndarray) -> bool:
    rows = pa.RecordBatch.from_pydict(
        {"y": labels, "g": generator.integers(SLICES, size=len(labels))}
    )
    scores = {name: Scores(values) for name, values in models.items()}
    served = Served({}, target, best_version=1) if SERVED in models else None
    return judge(tally_batch(rows, "y", scores, target, [["g"]]), target, Gate(), served).blessed


def refused_share(world: Callable[[Generator], World], spread: float, trials: int) -> float:
    """Against a served model, the best one before it, and eight slices."""
    refused = 0
    for seed in range(trials):
        generator = np.random.default_rng([2, seed])
        labels, target, model = world(generator)
        models = {CANDIDATE: model(spread), SERVED: model(SPREAD), BEST: model(SPREAD)}
        refused += not passes(generator, labels, target, **models)
    return refused / trials


def rare_event_pass_share(rows: int, useful: bool, trials: int) -> float:
    """Of a first model of a 0.5% event, with an AUC of 0.73 or of 0.5."""
    target, passed = Target(classes=["no", "yes"], shares=[0.995, 0.005]), 0
    for seed in range(trials):
        generator = np.random.default_rng([3, seed])
        risk = expit(0.87 * generator.normal(size=rows) - 5.67)
        labels = np.where(generator.random(rows) < risk, "yes", "no")
        scores = risk if useful else expit(0.3 * generator.normal(size=rows) - 5.34)
        passed += passes(generator, labels, target, **{CANDIDATE: _both(scores)})
    return passed / trials


def _both(probabilities: np.ndarray) -> np.ndarray:
    return np.stack([1 - probabilities, probabilities], axis=1)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args(argv).trials
    print("| Label | Harmless retrains refused | Models 5% worse refused |\n|---|---|---|")
    for name, world in WORLDS.items():
        spreads = (SPREAD, spread_when_worse(world, 0.05))
        harmless, worse = (refused_share(world, spread, trials) for spread in spreads)
        print(f"| {name} | {harmless:.1%} | {worse:.1%} |")
    print("\n| 0.5% event, evaluation rows | AUC 0.73 passes | Noise passes |\n|---|---|---|")
    for rows in (ROWS, 4 * ROWS):
        useful, noise = (rare_event_pass_share(rows, useful, trials) for useful in (True, False))
        print(f"| {rows:,} | {useful:.1%} | {noise:.1%} |")


if __name__ == "__main__":
    main()
