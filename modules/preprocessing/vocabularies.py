"""Replaces the values in a Transform graph's vocabularies with their fingerprints.

It works on the saved graph, so it covers a user's vocabularies as it does ours. Each lookup tries
the value, then its fingerprint, and so finds the index that it found in training.
"""

import collections
import re
from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

_FINGERPRINTS = 2**63 - 1
_WHOLE_LINE, _LINE_NUMBER = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER
_STRING, _INT64 = tf.string.as_datatype_enum, tf.int64.as_datatype_enum


def conceal(saved_model_dir: Path) -> None:
    """In place. A value that the code itself names, and so the graph holds anyway, stays."""
    path = saved_model_dir / "saved_model.pb"
    saved = SavedModel.FromString(path.read_bytes())
    graph = saved.meta_graphs[0]
    nodes = [node for function in graph.graph_def.library.function for node in function.node_def]
    constants = (node.attr["value"].tensor for node in nodes if node.op == "Const")
    named = {value for tensor in constants for value in tensor.string_val}
    # Such code could do anything with a file's text.
    reads_files = any(node.op == "ReadFile" for node in nodes)
    tables = _tables_by_file(graph)
    for file in saved_model_dir.glob("assets/*"):
        if file.name.endswith(".tfrecord.gz"):
            _conceal_records(file, named, _splits_records(graph))
        elif not reads_files:
            _conceal_lines(file, named, tables[file.name] or {(_WHOLE_LINE, _LINE_NUMBER, b"")})
    for function in graph.graph_def.library.function:
        _look_up_fingerprints(function)
    path.write_bytes(saved.SerializeToString())


def _tables_by_file(graph: MetaGraphDef) -> dict[str, set[tuple[int, int, bytes]]]:
    """How tables read each asset: the field of the key, that of the value, and the delimiter."""
    objects, found = graph.object_graph_def, collections.defaultdict(set)
    for function in graph.graph_def.library.function:
        for node in function.node_def:
            if node.op == "InitializeTableFromTextFileV2":
                name, attr = function.signature.name, node.attr
                for bound in objects.concrete_functions[name].bound_inputs:
                    if objects.nodes[bound].HasField("asset"):
                        file = graph.asset_file_def[objects.nodes[bound].asset.asset_file_def_index]
                        reading = attr["key_index"].i, attr["value_index"].i, attr["delimiter"].s
                        found[file.filename].add(reading)
    return found


def _splits_records(graph: MetaGraphDef) -> bool:
    return any(
        "Dataset_map" in function.signature.name and node.op.startswith("StringSplit")
        for function in graph.graph_def.library.function
        for node in function.node_def
    )


def _conceal_lines(file: Path, named: set[bytes], tables: set[tuple[int, int, bytes]]) -> None:
    key, _, delimiter = min(tables)
    # A table that gives the text back, as from an index to its word, needs it.
    if any(other != key or value in (key, _WHOLE_LINE) for other, value, _ in tables):
        return
    if key == _WHOLE_LINE and any(value != _LINE_NUMBER for _, value, _ in tables):
        return
    lines = file.read_bytes().removesuffix(b"\n").split(b"\n")
    rows = [[line] if key == _WHOLE_LINE else line.split(delimiter) for line in lines]
    field = max(key, 0)
    for row, value in zip(rows, _concealed([row[field] for row in rows], named), strict=True):
        row[field] = value
    file.write_bytes(b"".join(delimiter.join(row) + b"\n" for row in rows))


def _conceal_records(file: Path, named: set[bytes], may_have_counts: bool) -> None:
    records = list(tf.data.TFRecordDataset(str(file), "GZIP").as_numpy_iterator())
    counts = [b""] * len(records)
    if may_have_counts and all(re.match(rb"[-+.\de]+ ", record) for record in records):
        counts = [record[: record.index(b" ") + 1] for record in records]
    values = [record[len(count) :] for record, count in zip(records, counts, strict=True)]
    with tf.io.TFRecordWriter(str(file), "GZIP") as writer:
        for count, value in zip(counts, _concealed(values, named), strict=True):
            writer.write(count + value)


def _concealed(values: list[bytes], named: set[bytes]) -> list[bytes]:
    """A fingerprint is a whole number, so it suits a vocabulary of numbers too."""
    # TensorFlow reads a line without its carriage returns.
    keys = tf.constant([value.replace(b"\r", b"") for value in values], tf.string)
    fingerprints = tf.strings.to_hash_bucket_fast(keys, _FINGERPRINTS).numpy()
    return [
        value if value in named else b"%d" % fingerprint
        for value, fingerprint in zip(values, fingerprints, strict=True)
    ]


def _look_up_fingerprints(function: FunctionDef) -> None:
    for lookup in [node for node in function.node_def if node.op == "LookupTableFindV2"]:
        table, keys, default, *controls = lookup.input
        key_type, value_type = lookup.attr["Tin"].type, lookup.attr["Tout"].type

        def add(op: str, *inputs: str, after: str = lookup.name, **types: int) -> str:
            node = function.node_def.add(name=f"{after}/{op}", op=op, input=inputs)
            for name, dtype in types.items():
                node.attr[name].type = dtype
            return str(node.name)

        text = keys if key_type == _STRING else f"{add('AsString', keys, T=key_type)}:output:0"
        fingerprints = f"{add('StringToHashBucketFast', text)}:output:0"
        function.node_def[-1].attr["num_buckets"].i = _FINGERPRINTS
        if key_type == _STRING:
            fingerprints = f"{add('AsString', fingerprints, T=_INT64)}:output:0"
        plain = add(lookup.op, table, keys, default, *controls, Tin=key_type, Tout=value_type)
        absent = add("Equal", f"{plain}:values:0", default, T=value_type)
        chosen = add("SelectV2", f"{absent}:z:0", fingerprints, keys, T=key_type)
        lookup.input[1] = f"{chosen}:output:0"
