"""SDF files as a splittable DoFn, so that several of a runner's workers share one file."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import apache_beam as beam
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker

from components.sources.base import Chunk
from components.sources.files import is_gzip
from components.sources.sdf.files import SdfFile

if TYPE_CHECKING:
    from components.sources.sdf.source import SdfSource

RANGE_BYTES = 32 * 2**20
# A range of gzip first decompresses all that is before it, at a quarter of the cost of parsing.
_MAX_GZIP_RANGES = 4


def read_splittably(source: "SdfSource", files: Sequence[SdfFile]) -> beam.PTransform:
    return beam.Create(files) | beam.Map(SdfFile.indexed) | beam.ParDo(ReadRange(source))


class ByteRanges(beam.RestrictionProvider):
    def initial_restriction(self, file: SdfFile) -> OffsetRange:
        return OffsetRange(0, file.size)

    def create_tracker(self, restriction: OffsetRange) -> OffsetRestrictionTracker:
        return OffsetRestrictionTracker(restriction)

    def split(self, file: SdfFile, restriction: OffsetRange) -> Iterator[OffsetRange]:
        size = RANGE_BYTES
        if is_gzip(file.path):
            size = max(size, file.size) // _MAX_GZIP_RANGES
        yield from restriction.split(size)

    def restriction_size(self, file: SdfFile, restriction: OffsetRange) -> int:
        return int(restriction.size())


_TRACKER = beam.DoFn.RestrictionParam(ByteRanges())


class ReadRange(beam.DoFn):
    def __init__(self, source: "SdfSource"):
        self._source = source

    def process(self, file: SdfFile, tracker: Any = _TRACKER) -> Iterator[Chunk]:
        blocks = file.claimed_blocks(tracker.current_restriction().start, tracker.try_claim)
        yield from self._source.parse((file, block) for block in blocks)
