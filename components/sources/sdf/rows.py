"""SDF records as canonical rows."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from components.sources.values.canonical import canonical_columns
from modules.molecules.features import Values
from modules.task.section import Kind
from modules.task.source import SourceSection


def canonical_rows(
    values: Values, kinds: Mapping[str, Kind], settings: SourceSection
) -> tuple[pa.RecordBatch, np.ndarray, dict[int, str]]:
    """The rows, the index of the record behind each, and the reason for every other record."""
    columns, texts = (
        {},
        {name: pa.array(field, pa.string()) for name, field in values.fields.items()},
    )
    for name, counts in values.counts.items():
        if kinds[name] == "number":
            columns[name] = pa.array(counts, pa.float32())
        else:
            texts[name] = pa.array(map(str, counts), pa.string())
    converted, faults = canonical_columns(texts, kinds, settings)
    columns |= converted
    rows = pa.RecordBatch.from_arrays([columns[name] for name in kinds], list(kinds))
    positions = np.array(values.positions, np.int64)
    if faults:
        kept = np.delete(np.arange(len(positions)), list(faults))
        rows, positions = rows.take(pa.array(kept)), positions[kept]
    reasons = values.reasons | {values.positions[row]: fault for row, fault in faults.items()}
    return rows, positions, dict(sorted(reasons.items()))
