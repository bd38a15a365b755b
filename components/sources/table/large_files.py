"""One large file as many workers' work, where that is shown to give the rows of an unbroken read.

Workers first read each span on trial. If all went well and none contradicts another, the counts
tell each span the number of its first row and line. Otherwise the file is one part.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from components.sources.values.spellings import Conventions

if TYPE_CHECKING:
    import apache_beam as beam

    from components.sources.table.source import FileGroup, TableSource


class Trial(NamedTuple):
    rows: int
    lines: int
    conventions: Conventions


# None if the span cannot be read by itself.
Tried = tuple["FileGroup", Trial | None]


def spread(source: "TableSource") -> "beam.PTransform":
    import apache_beam as beam

    from components.base.beam_setup import workers_here

    @beam.ptransform_fn
    def file_parts(root: beam.pvalue.PBegin) -> beam.PCollection:
        parts = source.parts()
        if workers_here(root.pipeline.options) == 1 or not source.has_large_file(parts):
            return root | beam.Create(parts)
        # Without a reshuffle, a runner leaves all that one element gives to one worker.
        return (
            root
            | beam.Create(parts)
            | "Divide" >> beam.FlatMap(source.divided)
            | "SpreadTrials" >> beam.Reshuffle()
            | "Try" >> beam.Map(lambda part: (part.number, (part, source.tried(part))))
            | beam.GroupByKey()
            | "Settle" >> beam.FlatMapTuple(lambda _, tried: settled(tried))
            | "SpreadParts" >> beam.Reshuffle()
        )

    return file_parts()


def settled(spans: Iterable[Tried]) -> Iterator["FileGroup"]:
    """The parts of one file."""
    tried: Sequence[Tried] = sorted(spans, key=lambda pair: pair[0].span or ())
    trials = [trial for _, trial in tried if trial]
    shown = Conventions(answer for trial in trials for answer in trial.conventions)
    if len(trials) < len(tried) or not shown.agree:
        yield replace(tried[0][0], span=None)
        return
    row = line = 1
    for part, trial in tried:
        assert part.span and trial
        yield replace(part, span=part.span._replace(first_row=row, first_line=line))
        row, line = row + trial.rows, line + trial.lines
