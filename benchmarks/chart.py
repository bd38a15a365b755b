"""Draws docs/images/speed.png from the file that `benchmarks.pipeline --output` wrote.

    uv run --with matplotlib python -m benchmarks.chart results.json

matplotlib is no dependency, because Keras imports it at every start if it is installed.
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

COLOURS = {"rival": "#b6bdc9", "tfxpress": "#3367d6"}
RIVALS = {"stock": "stock TFX", "0.1.0": "tfxpress 0.1.0", "CatBoost": "CatBoost's fit"}


def main() -> None:
    (runs, *_) = json.loads(Path(sys.argv[1]).read_text()).values()
    jobs = {name: run for name, run in runs.items() if "rival" in run}
    figure, panel = plt.subplots(figsize=(9, 0.62 * len(jobs) + 0.5))
    for place, run in enumerate(jobs.values()):
        rival, own = run["rival"]["seconds"], run["tfxpress"]["seconds"]
        labels = {
            "rival": f"{RIVALS[run['rival']['name']]}: {rival:,.0f} s",
            "tfxpress": f"tfxpress: {own:.0f} s, {run['ratio']}x as fast",
        }
        for offset, side in ((-0.2, "rival"), (0.2, "tfxpress")):
            bar = panel.barh(
                place + offset, run[side]["seconds"] / rival, 0.38, color=COLOURS[side]
            )
            panel.bar_label(bar, [labels[side]], padding=4, fontsize=9)
    names = [f"{name}\n{run['rows']:,} rows" for name, run in jobs.items()]
    panel.set_yticks(range(len(jobs)), names, fontsize=9)
    panel.set(xlim=(0, 1.3), xticks=[], xlabel="Time, as a share of the rival's")
    panel.spines[["top", "right", "bottom"]].set_visible(False)
    panel.invert_yaxis()
    figure.tight_layout()
    figure.savefig(Path(__file__).parents[1] / "docs/images/speed.png", dpi=110)


if __name__ == "__main__":
    main()
