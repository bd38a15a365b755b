"""Beam's private names, mostly to spare work that it repeats for every transform of a graph."""

import argparse
import functools
import sys
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.pipeline import AppliedPTransform
from apache_beam.runners.worker import statecache
from apache_beam.runners.worker.statesampler import StateSampler
from apache_beam.transforms import core

_SAMPLING_PERIOD_MS = 3


class Options(PipelineOptions):
    """Keeps its views, which share its values: Beam builds an argument parser for each anew."""

    def view_as(self, cls: type) -> Any:
        views = self.__dict__.setdefault("_views", {})
        if cls not in views or views[cls]._all_options is not self._all_options:
            views[cls] = super().view_as(cls)
        return views[cls]


def unknown_flags(flags: Sequence[str]) -> list[str]:
    parser = argparse.ArgumentParser(allow_abbrev=False, conflict_handler="resolve")
    for options in PipelineOptions.__subclasses__():
        options._add_argparse_args(parser)
    return parser.parse_known_args(flags)[1]


@functools.cache
def trim_overheads() -> None:
    # Beam reads the signature of every method of every DoFn, several times over.
    inspect_arguments = core.get_function_args_defaults
    by_method: dict[FunctionType, Any] = {}

    def remembered(function: Callable) -> Any:
        if not isinstance(function, MethodType) or not isinstance(function.__func__, FunctionType):
            return inspect_arguments(function)
        if function.__func__ not in by_method:
            by_method[function.__func__] = inspect_arguments(function)
        names, defaults = by_method[function.__func__]
        return list(names), list(defaults)

    core.get_function_args_defaults = remembered
    # Each stage ends by waiting out its sampling thread's sleep, of up to 200 ms.
    StateSampler.__init__.__defaults__ = (_SAMPLING_PERIOD_MS,)
    # To weigh a side input, it first lists every global of every module. Ours are few and small.
    statecache.get_deep_size = lambda *values: sum(map(sys.getsizeof, values))


def allow_deep_copies() -> None:
    """For a further phase of analysis, tf.Transform copies the read without two newer arguments."""
    AppliedPTransform.__init__.__defaults__ = (None, None)
