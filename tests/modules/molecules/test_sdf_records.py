"""Cutting SDF into records, and sharing a file among byte ranges."""

import gzip
import io
import itertools
import random
import re
import tracemalloc
from unittest import mock

import pytest
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker
from hypothesis import given, settings
from hypothesis import strategies as st

from components.sources.sdf import files as sdf_files
from components.sources.sdf.files import SdfFile, record_texts, streamed_record_texts
from modules.errors import InputError
from modules.molecules.records import MAX_UNDELIMITED_BYTES, split_records

FRAGMENTS = [b"$$$$", b"$$$$\n", b"$$$$\r\n", b"\n", b"\r\n", b"$", b" ", b"M  END", b"\xff", b"x"]
fuzzed = st.lists(st.sampled_from(FRAGMENTS), max_size=60).map(b"".join)


def line_by_line(content):
    records = [b""]
    for line in re.findall(rb"[^\n]*\n|[^\n]+", content):
        records[-1] += line
        if line.startswith(b"$$$$") and line.endswith(b"\n"):
            records.append(b"")
    return records if records[-1].strip() else records[:-1]


def edges(data, size):
    cuts = data.draw(st.lists(st.integers(0, size), max_size=8))
    return itertools.pairwise(sorted([0, *cuts, size]))


@settings(max_examples=300)
@given(fuzzed, st.data())
def test_records_do_not_depend_on_how_the_bytes_arrive(content, data):
    pieces = [content[start:stop] for start, stop in edges(data, len(content))]
    assert list(split_records(pieces)) == line_by_line(content)


@pytest.mark.parametrize("name", ["a.sdf", "a.sdf.gz"])
@given(tail=fuzzed, seed=st.integers(0, 99), block_bytes=st.integers(1, 90_000), data=st.data())
def test_any_split_into_byte_ranges_yields_each_record_once(
    tmp_path_factory, name, tail, seed, block_bytes, data
):
    generator = random.Random(seed)
    # Incompressible and large enough for gzip's blocks to begin at many offsets.
    bodies = (generator.randbytes(generator.randrange(20_000)) for _ in range(40))
    content = b"".join(body + b"\n$$$$\n" for body in bodies) + tail
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(gzip.compress(content, 0) if name.endswith(".gz") else content)
    with mock.patch.multiple(sdf_files, BLOCK_BYTES=block_bytes, _READ_BYTES=5000):
        file = SdfFile(str(path), 0, path.stat().st_size).indexed()
        blocks = []
        for start, stop in edges(data, file.size):
            tracker = OffsetRestrictionTracker(OffsetRange(start, stop))
            blocks += file.claimed_blocks(start, tracker.try_claim)
            tracker.check_done()
        assert blocks == list(file.blocks())
    numbered = [pair for block in blocks for pair in enumerate(block.records, block.first_number)]
    assert numbered == list(enumerate(line_by_line(content), 1))


def test_a_stream_gives_each_record_before_the_next_arrives():
    stream = mock.Mock(spec=io.BufferedReader)
    stream.read1.side_effect = [b"one\n$$$$\ntw", AssertionError("it waited for more")]
    assert next(streamed_record_texts(stream, "-")) == "one\n$$$$\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"x\n$$$$\n" * 100)[:-12], "a.sdf.gz: the gzip file is cut short"),
        (b"<html>Not found</html>", "a.sdf.gz: it is damaged or is not gzip"),
        (gzip.compress(b"\n \n"), "there are no records"),
        (b"", "there are no records"),
    ],
    ids=["truncated", "not gzip", "blank", "empty"],
)
def test_a_broken_file_is_refused_with_the_cause(tmp_path, content, message):
    (tmp_path / "a.sdf.gz").write_bytes(content)
    with pytest.raises(InputError, match=message):
        list(record_texts(str(tmp_path)))


def test_gigabytes_without_a_delimiter_are_refused_in_bounded_memory(tmp_path):
    path = tmp_path / "a.sdf.gz"
    path.write_bytes(gzip.compress(b"x\n$$$$\n") + gzip.compress(b"0" * 2**20) * 4096)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"a.sdf.gz, record 2: no \$\$\$\$ line .* 16 MiB"):
            list(record_texts(str(path)))
        assert tracemalloc.get_traced_memory()[1] < 4 * MAX_UNDELIMITED_BYTES
    finally:
        tracemalloc.stop()
