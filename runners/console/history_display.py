"""Runs and versions as tables in the terminal."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich.table import Column, Table

from components.reporting.wording import number
from runners.console.terminal import Terminal, printable

if TYPE_CHECKING:
    from pipeline.store.history import RunRecord
    from pipeline.store.tracing import Trace, Version

_LISTED = 20
_LISTED_METRICS = ("rmse", "r2", "accuracy", "auc")


class HistoryDisplay:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal

    def overview(
        self, runs: Sequence[RunRecord], versions: Sequence[Version], everything: bool
    ) -> None:
        first = 0 if everything else -_LISTED
        known = [version.provenance.metrics for version in versions if version.provenance]
        known += [run.metrics for run in runs]
        names = [name for name in _LISTED_METRICS if any(name in metrics for metrics in known)]

        def metrics(values: Mapping[str, float | None]) -> list[str]:
            return [number(values[name]) if name in values else "" for name in names]

        def run_row(run: RunRecord) -> list[str]:
            rows = f"{run.rows['read']:,}" if run.rows else ""
            data = _short(run.data_version)
            return [run.id, _result(run), data, rows, *metrics(run.metrics), f"{run.seconds:.1f} s"]

        def version_row(version: Version) -> list[str]:
            name, origin = f"{version.version}{' (served)' * version.served}", version.provenance
            if origin is None:
                return [name, "damaged"]
            restored = f"copy of {origin.restored_from}" if origin.restored_from else ""
            return [name, origin.run_id, *metrics(origin.metrics), restored]

        self._table(["Run", "Result", "Data", "Rows", *names, "Time"], map(run_row, runs[first:]))
        self._table(["Version", "From run", *names, ""], map(version_row, versions[first:]))
        if not everything and max(len(runs), len(versions)) > _LISTED:
            self._terminal.say(f"These are the latest {_LISTED}; --all lists the rest.")

    def side_by_side(self, runs: Sequence[RunRecord]) -> None:
        """Of several runs, only the code and settings that differ."""
        rows = list(_aligned([_facts(run) for run in runs], ""))
        if len(runs) == 1:
            rows += _step_facts(runs[0]).items()
            rows += _settings(runs[0].settings).items()
        else:
            code = [{f"code of {step.name}": step.code for step in run.steps} for run in runs]
            settings = [_settings(run.settings) for run in runs]
            compared = [*_aligned(code, "(no such step)"), *_aligned(settings, "(default)")]
            differing = [row for row in compared if len(set(row[1:])) > 1]
            rows += differing or [("code and settings", *["the same"] * len(runs))]
        self._table(["Run", *(run.id for run in runs)], rows)

    def trace(self, trace: Trace) -> None:
        origin = trace.provenance
        assert origin is not None
        facts = {
            "restored from": f"version {origin.restored_from}" if origin.restored_from else "",
            "run": origin.run_id + ("" if trace.run else " (no longer in the database)"),
            "report": trace.report or "",
            "model": trace.model_id,
            "data": origin.data,
            "data fingerprint": origin.data_version,
            "data, code and settings": origin.recipe,
            **{name: number(value) for name, value in origin.metrics.items()},
            **(_step_facts(trace.run) if trace.run else {}),
            **_settings(trace.settings),
        }
        heading = f"{trace.version}{' (served)' * trace.served}"
        self._table(["Version", heading], [row for row in facts.items() if row[1]])

    def _table(self, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        columns = (Column(printable(heading), overflow="fold") for heading in headings)
        table = Table(*columns, box=None, pad_edge=False)
        for row in rows:
            table.add_row(*map(printable, row))
        if table.row_count:
            console = self._terminal.console(self._terminal.out)
            with console.capture() as captured:
                console.print(table)
            lines = (line.rstrip() for line in captured.get().splitlines())
            print(*lines, "", sep="\n", file=self._terminal.out, flush=True)


def _result(run: RunRecord) -> str:
    return f"{run.status} ({run.version})" if run.version else run.status


def _short(data_version: str) -> str:
    """With evaluation data there are two fingerprints."""
    return "+".join(part[:12] for part in data_version.split("+"))


def _facts(run: RunRecord) -> dict[str, str]:
    return {
        "started": f"{run.started.astimezone():%Y-%m-%d %H:%M:%S}",
        "result": _result(run),
        "why": "\n".join(run.reasons[:_LISTED]),
        "time in steps": f"{run.seconds:.1f} s",
        "data": run.data,
        "evaluation data": run.eval_data,
        "data fingerprint": _short(run.data_version),
        **{f"rows {name}": f"{count:,}" for name, count in run.rows.items()},
        **{name: number(value) for name, value in run.metrics.items()},
    }


def _step_facts(run: RunRecord) -> dict[str, str]:
    return {
        step.name: f"code {step.code}"
        + ("" if step.seconds is None else ", cached" if step.cached else f", {step.seconds:.1f} s")
        for step in run.steps
    }


def _settings(settings: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """By the keys that --set takes. A module's files are shown by their SHA-256."""
    flat: dict[str, str] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat |= _settings(value, f"{prefix}{key}.")
        elif prefix in ("module.files.", "module.data."):
            flat[prefix + key] = hashlib.sha256(value.encode()).hexdigest()[:16]
        elif value is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            flat[prefix + key] = text.strip()
    return flat


def _aligned(columns: Sequence[Mapping[str, str]], absent: str) -> Iterator[tuple[str, ...]]:
    for name in dict.fromkeys(name for column in columns for name in column):
        values = [column.get(name, absent) for column in columns]
        if any(values):
            yield (name, *values)
