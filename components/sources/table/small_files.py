"""Many small files at the cost of one large one: they share a part, and are converted together."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from components.sources.base import ROW_NUMBER, Chunk, Reject
from components.sources.files import sizes
from components.sources.table.conversion import Conversion
from components.sources.values.records import Records, batched, joined
from modules.errors import InputError

FEW_FILES = 32
# On average. Opening a file costs about as much as reading `_LEAST_BYTES` of it.
GROUP_BYTES = 4 * 2**20
_LEAST_BYTES = 2**13


def grouped(paths: Sequence[str]) -> list[list[str]]:
    """A file's own name and size decide whether it ends a group, so one more changes one group."""
    if len(paths) <= FEW_FILES:
        return [[path] for path in paths]
    groups: list[list[str]] = [[]]
    shared, held = len(os.path.commonpath(paths)), 0
    for path, size in zip(paths, sizes(paths), strict=True):
        size = max(size, _LEAST_BYTES)
        if size >= GROUP_BYTES or held >= 3 * GROUP_BYTES:
            groups.append([])
        held = size + (held if groups[-1] else 0)
        groups[-1].append(path)
        draw = int(hashlib.sha256(os.fsencode(path[shared:])).hexdigest(), 16)
        if draw % GROUP_BYTES < size:
            groups.append([])
    return list(filter(None, groups))


def converted(steps: Iterable[tuple[Records, Conversion]]) -> Iterator[Chunk]:
    """The chunks, still without ids, that each step would give by itself."""

    def kinds() -> Iterator[tuple[object, tuple[Records, Conversion]]]:
        earlier = None
        for step, following in itertools.pairwise(itertools.chain(steps, [None])):
            assert step is not None
            records, conversion = step
            is_whole = conversion not in (earlier, following and following[1])
            types = [(name, column.type) for name, column in records.columns.items()]
            yield (conversion.separator, records.unit, types) if is_whole else object(), step
            earlier = conversion

    for _, alike in itertools.groupby(kinds(), lambda pair: pair[0]):
        for batch in batched(
            (step for _, step in alike), lambda step: (step[0].count, step[0].size)
        ):
            files = [records for records, _ in batch]
            chunks = _together(files, batch[0][1].anew()) if batch[1:] else None
            yield from chunks or (conversion(records, "") for records, conversion in batch)


def _together(files: Sequence[Records], conversion: Conversion) -> list[Chunk] | None:
    """None if one file could have lent another its conventions, or a fault must name its file."""
    starts = np.cumsum([0, *(file.count for file in files)]).tolist()
    renumbered = [
        replace(file, numbers=file.numbers + start, rejects={})
        for file, start in zip(files, starts, strict=False)
    ]
    try:
        records = conversion.records(joined(renumbered))
    except InputError:
        return None
    if not conversion.conventions.are_plain or (np.diff(records.numbers) < 0).any():
        return None
    rejects: list[dict[int, Reject]] = [dict(file.rejects) for file in files]
    for number, reject in records.rejects.items():
        place = int(np.searchsorted(starts, number)) - 1
        rejects[place][number - starts[place]] = reject._replace(file=files[place].file)
    edges = np.searchsorted(records.numbers, starts, "right").tolist()
    own = pa.array(records.numbers - np.repeat(starts[:-1], np.diff(edges)))
    rows = pa.RecordBatch.from_pydict({**records.columns, ROW_NUMBER: own})
    return [
        Chunk(
            "",
            file.file,
            rows.slice(start, end - start),
            [bad[number] for number in sorted(bad)],
            file.count - (end - start) - len(bad),
        )
        for file, bad, start, end in zip(files, rejects, edges, edges[1:], strict=False)
    ]
