"""TensorFlow's private names."""

from contextlib import AbstractContextManager
from unittest import mock

import tensorflow as tf


def tables_named_by_type() -> AbstractContextManager[object]:
    """Lets one process trace vocabularies of strings and of integers under the same name.

    A table lives as long as the process, under a name that tf.Transform's traces repeat.
    """
    plain = tf.lookup.TextFileInitializer._shared_name.fget
    typed = property(lambda self: f"{plain(self)}_{self.key_dtype.name}")
    return mock.patch.object(tf.lookup.TextFileInitializer, "_shared_name", typed)
