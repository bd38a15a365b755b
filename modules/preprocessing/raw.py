"""What the readers do to a file's cells, done in the graph to what its direct callers send."""

import collections
import contextlib
import functools
import math
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from modules.preprocessing.dates import as_iso
from modules.preprocessing.text import by_row
from modules.task.inputs import Inputs
from modules.task.section import Kind
from modules.task.source import SourceSection
from modules.tensors import SPACES, Tensors, dtype_of, fold_boolean, missing_value, per_distinct

_MOST_MARKS = 3
_CODE_POINTS = 2**21

# Values, each with what is read in its place. Empty is missing.
_Codes = tuple[tuple[str, str], ...]


def graph_specs(kinds: Mapping[str, Kind], inputs: Inputs) -> dict[str, tf.TypeSpec]:
    """The inputs of the Transform graph."""

    def spec(name: str, kind: Kind) -> tf.TypeSpec:
        if kind == "categories":
            return tf.SparseTensorSpec([None, None], tf.string)
        shape = [None, inputs.lengths[name]] if kind == "vector" else [None]
        return tf.TensorSpec(shape, tf.float64 if name in inputs.precise else dtype_of(kind))

    return {name: spec(name, kind) for name, kind in kinds.items()}


def canonical(raw: Tensors, kinds: Mapping[str, Kind], source: SourceSection) -> Tensors:
    """Columns that are read alike are stacked, so the graph does not grow with their number."""
    alike = collections.defaultdict(list)
    for name, kind in kinds.items():
        alike[kind, raw[name].dtype, _codes(source, name)].append(name)
    columns = {}
    for (kind, _, codes), names in alike.items():
        strings = functools.partial(_strings, kind=kind, codes=codes, order=source.date_order)
        if kind == "categories":
            for name in names:
                items = per_distinct(raw[name].values, strings)
                columns[name] = _as_sets(raw[name].with_values(items))
        elif kind == "vector":
            columns |= {name: _numbers(raw[name], codes) for name in names}
        else:
            given = tf.stack([raw[name] for name in names], axis=1)
            values = _numbers(given, codes) if kind == "number" else per_distinct(given, strings)
            columns |= zip(names, tf.unstack(values, len(names), axis=1), strict=True)
    return columns


def parse_examples(examples: tf.Tensor, kinds: Mapping[str, Kind], inputs: Inputs) -> Tensors:
    # Shared, or the graph would have two more operations for each column.
    missing = functools.cache(lambda kind: tf.constant(missing_value(kind)))

    def feature(name: str, kind: Kind) -> tf.io.FixedLenFeature | tf.io.VarLenFeature:
        if kind == "categories":
            return tf.io.VarLenFeature(tf.string)
        if length := inputs.lengths.get(name):
            return tf.io.FixedLenFeature([length], tf.float32, [math.nan] * length)
        return tf.io.FixedLenFeature([], dtype_of(kind), missing(kind))

    spec = {name: feature(name, kind) for name, kind in kinds.items() if name not in inputs.precise}
    parsed = tf.io.parse_example(examples, spec)
    if inputs.precise:
        numbers = tf.unstack(_precise_numbers(examples, inputs.precise), len(inputs.precise), 1)
        parsed |= zip(inputs.precise, numbers, strict=True)
    return parsed


def _precise_numbers(examples: tf.Tensor, names: list[str]) -> tf.Tensor:
    """tf.train.Example has no float64, so they come as int64 or as text."""

    def field(messages: tf.Tensor, kind: str, name: str, dtype: tf.DType) -> list[tf.Tensor]:
        """Whether each message has it, and its values."""
        sizes, (values,) = tf.io.decode_proto(messages, f"tensorflow.{kind}", [name], [dtype])
        return [sizes[..., 0] > 0, values]

    def first(messages: tf.Tensor, kind: str, name: str) -> tf.Tensor:
        return field(messages, kind, name, tf.string)[1][..., 0]

    _, entries = field(first(examples, "Example", "features"), "Features", "feature", tf.string)
    keys, values = (first(entries, "Features.FeatureEntry", part) for part in ("key", "value"))
    features = tf.strings.reduce_join(tf.where(keys[..., None] == names, values[..., None], ""), 1)
    text = first(first(features, "Feature", "bytes_list"), "BytesList", "value")
    is_whole, whole = field(
        first(features, "Feature", "int64_list"), "Int64List", "value", tf.int64
    )
    rounded, _ = field(first(features, "Feature", "float_list"), "FloatList", "value", tf.float32)
    problem = f"Send {', '.join(names)} in an int64_list, or as text: a float_list is not exact."
    with tf.control_dependencies([tf.Assert(~tf.reduce_any(rounded), [problem])]):
        written = tf.strings.to_number(tf.where(text == "", "nan", text), tf.float64)
    return tf.where(is_whole, tf.cast(whole[..., 0], tf.float64), written)


def _codes(source: SourceSection, name: str) -> _Codes:
    def alike(code: str) -> list[str]:
        endings = (".0", ".00", ",0", ",00") if re.fullmatch(r"-?\d+", code) else ()
        return [code, *(code + ending for ending in endings)]

    nulls = {written: "" for code in source.nulls_of(name) for written in alike(code)}
    replaced = source.replace.get(name, {}).items()
    others = {written: nulls.get(new, new) for old, new in replaced for written in alike(old)}
    return tuple((nulls | others).items())


def _numbers(values: tf.Tensor, codes: _Codes) -> tf.Tensor:
    meanings = {math.inf: math.nan, -math.inf: math.nan}
    for old, new in codes:
        with contextlib.suppress(ValueError):
            meanings[float(old)] = float(new or math.nan)
    return _replaced(values, meanings)


def _replaced(values: tf.Tensor, meanings: Mapping[Any, Any]) -> tf.Tensor:
    if not meanings:
        return values
    old, new = (tf.constant([*side], values.dtype) for side in (meanings, meanings.values()))
    matches = values[..., None] == old
    return tf.where(tf.reduce_any(matches, -1), tf.gather(new, tf.argmax(matches, -1)), values)


def _strings(values: tf.Tensor, kind: Kind, codes: _Codes, order: str | None) -> tf.Tensor:
    values = _replaced(tf.strings.regex_replace(values, f"^{SPACES}+|{SPACES}+$", ""), dict(codes))
    if kind == "boolean":
        return fold_boolean(values)
    if kind in ("date", "timestamp"):
        moments = as_iso(values, kind == "timestamp", order)
        # Words, such as NA, are missing values. What may be a date must not be taken for one.
        unread = values[(moments == "") & tf.strings.regex_full_match(values, r"(?s).*\d.*")]
        problem = f"Write a {kind} in ISO 8601, such as 2020-01-31 23:59:59, and not as"
        with tf.control_dependencies([tf.Assert(tf.size(unread) == 0, [problem, unread[:1]])]):
            # A code such as 9999-12-31 is missing however it is written.
            nulls = [old + time for old, new in codes if not new for time in ("", " 00:00:00")]
            return tf.identity(_replaced(moments, dict.fromkeys(nulls, "")))
    if kind == "text":
        values = tf.strings.regex_replace(values, r"\r\n?", "\n")
    marked = tf.where(tf.strings.regex_full_match(values, r"(?s).*[\pM\x{1161}-\x{11c2}].*"))
    return tf.tensor_scatter_nd_update(values, marked, _composed(tf.gather_nd(values, marked)))


def _as_sets(lists: tf.SparseTensor) -> tf.SparseTensor:
    """Without blanks and repeats."""
    given = lists.values != ""
    distinct, ids = tf.unique(lists.values[given], tf.int64)
    size = tf.size(distinct, tf.int64) + 1
    pairs = tf.unique(lists.indices[:, 0][given] * size + ids).y
    return by_row(pairs // size, tf.gather(distinct, pairs % size), lists.dense_shape[0])


def _composed(values: tf.Tensor) -> tf.Tensor:
    """Unicode's NFC, for which TensorFlow has no operation: a letter and its marks become one."""
    pairs, letters = _compositions()
    pairs, letters = tf.constant(pairs, tf.int64), tf.constant(letters, tf.int64)
    decoded = tf.strings.unicode_decode(values, "UTF-8")
    codes, rows = tf.cast(decoded.values, tf.int64), decoded.value_rowids()
    for _ in range(_MOST_MARKS):
        following = tf.where(tf.roll(rows, -1, 0) == rows, tf.roll(codes, -1, 0), 0)
        keys = codes * _CODE_POINTS + tf.pad(following[:-1], [[0, 1]])[: tf.size(codes)]
        places = tf.minimum(tf.searchsorted(pairs, keys), tf.size(pairs) - 1)
        joins = tf.gather(pairs, places) == keys
        kept = ~tf.roll(joins, 1, 0)
        codes, rows = tf.where(joins, tf.gather(letters, places), codes)[kept], rows[kept]
    splits = tf.searchsorted(rows, tf.range(decoded.nrows() + 1))
    return tf.raw_ops.UnicodeEncode(
        input_values=tf.cast(codes, tf.int32), input_splits=splits, output_encoding="UTF-8"
    )


@functools.cache
def _compositions() -> tuple[list[int], list[int]]:
    """Each pair of code points that makes one letter, ascending, and that letter."""
    table = {}
    for code in range(0xC0, 0xD7A4):
        parts = unicodedata.normalize("NFD", chr(code))
        for place in range(1, len(parts)):
            rest = unicodedata.normalize("NFC", parts[:place] + parts[place + 1 :])
            if len(rest) == 1 and unicodedata.normalize("NFC", rest + parts[place]) == chr(code):
                table[ord(rest) * _CODE_POINTS + ord(parts[place])] = code
    return sorted(table), [table[pair] for pair in sorted(table)]
