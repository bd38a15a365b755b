"""Free text as sparse hashed terms, inside the exported graph."""

import string

import tensorflow as tf

from modules.tensors import with_size

TERM_BUCKETS = 2**20
WORD_BUCKETS = 2**18  # As in Spark's HashingTF.
_SEPARATORS = string.whitespace + string.punctuation
# In scripts without spaces each character is a word, as is a symbol outside ASCII. Spaces and
# punctuation outside ASCII match without the group, so they are dropped.
_LONE_CHARACTER = (
    r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[^\x00-\x7f\PS])|[^\x00-\x7f\pL\pM\pN]"
)
_PRIME = 2**31 - 1


def hashed_terms(texts: tf.Tensor) -> tf.SparseTensor:
    """The distinct terms in each row of `texts`, which is `[n, columns]`.

    A word is a term alone, with the word before it, and with the first word of its item. Items are
    separated by `|`, and their first word is often a heading, such as a violation's number.
    """
    items = _split(_lowered_cells(texts, space_characters=True), "|")
    split = _split(items.values, _SEPARATORS)
    cells, positions = tf.gather(items.indices[:, 0], split.indices[:, 0]), split.indices[:, 1]
    words = _hashes(split.values, cells, texts)
    index = tf.range(tf.size(words, tf.int64))
    previous = tf.where(positions > 0, tf.roll(words, 1, axis=0), 1)
    first = tf.gather(words, index - positions)
    # Pairs are made of hashes, since strings would take several times the time and memory.
    pairs = [(previous * 1_000_003 + words) % _PRIME, (first * 7_000_003 + words) % _PRIME]
    terms = tf.stack([words, *pairs], axis=1) % TERM_BUCKETS
    rows = cells // texts.shape[1]
    distinct = tf.unique(tf.reshape(rows[:, None] * TERM_BUCKETS + terms, [-1])).y
    return _bags(distinct // TERM_BUCKETS, distinct % TERM_BUCKETS, texts, TERM_BUCKETS)


def hashed_words(texts: tf.Tensor) -> tf.SparseTensor:
    """Each word between spaces, as often as it occurs."""
    split = _split(_lowered_cells(texts), string.whitespace)
    cells = split.indices[:, 0]
    words = _hashes(split.values, cells, texts) % WORD_BUCKETS
    return _bags(cells // texts.shape[1], words, texts, WORD_BUCKETS)


def _lowered_cells(texts: tf.Tensor, space_characters: bool = False) -> tf.Tensor:
    """Unicode's rules take twenty times as long as ASCII's, so ASCII cells are spared them."""
    cells = tf.reshape(texts, [-1])
    foreign = tf.where(~tf.strings.regex_full_match(cells, r"[\x00-\x7f]*"))
    lowered = tf.strings.lower(tf.gather_nd(cells, foreign), "utf-8")
    if space_characters:
        lowered = tf.strings.regex_replace(lowered, _LONE_CHARACTER, r" \1 ")
    return tf.tensor_scatter_nd_update(tf.strings.lower(cells), foreign, lowered)


def _split(strings: tf.Tensor, separators: str) -> tf.SparseTensor:
    """Unlike `tf.strings.split`, this splits at any of the separators, with no slow regex."""
    return tf.SparseTensor(*tf.raw_ops.StringSplit(input=strings, delimiter=separators))


def _hashes(words: tf.Tensor, cells: tf.Tensor, texts: tf.Tensor) -> tf.Tensor:
    """A word hashes differently in each column."""
    return tf.strings.to_hash_bucket_fast(words, _PRIME) + cells % texts.shape[1]


def _bags(rows: tf.Tensor, ids: tf.Tensor, texts: tf.Tensor, size: int) -> tf.SparseTensor:
    bags = by_row(rows, ids, tf.shape(texts, tf.int64)[0])
    return bags.with_values(with_size(bags.values, size))


def by_row(rows: tf.Tensor, values: tf.Tensor, count: tf.Tensor) -> tf.SparseTensor:
    """`rows` is ascending, and holds the row of each value."""
    splits = tf.searchsorted(rows, tf.range(count + 1), out_type=tf.int64)
    return tf.RaggedTensor.from_row_splits(values, splits, validate=False).to_sparse()
