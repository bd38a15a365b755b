"""What we need of TFX and tf.Transform that they do not make public."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform import impl_helper
from tfx.orchestration.portable import cache_utils, launcher


def tensor_to_arrow_converter(transformed_schema: schema_pb2.Schema) -> Any:
    """The converter that `TransformDataset` uses, so our records are laid out as its are."""
    return impl_helper.make_tensor_to_arrow_converter(transformed_schema)


class Execution(NamedTuple):
    """Of a step that was not cached."""

    id: int
    parameters: Mapping[str, Any]
    output_uris: list[str]
    scratch_folders: list[str]


class LaunchObserver(Protocol):
    def launching(self, step: str, has_cache: bool) -> AbstractContextManager: ...

    def executing(self, execution: Execution) -> AbstractContextManager: ...

    def may_reuse(self, output_uris: Sequence[str]) -> bool: ...


@contextlib.contextmanager
def observed_launches(observer: LaunchObserver) -> Iterator[None]:
    """LocalDagRunner has no callbacks, and its cache trusts any folder that exists."""
    stock_launcher, stock_outputs = launcher.Launcher, cache_utils._get_outputs_of_execution

    class ObservedLauncher(launcher.Launcher):
        def launch(self) -> Any:
            name, has_cache = self._pipeline_node.node_info.id, not self._system_node_handler
            with observer.launching(name, has_cache):
                return super().launch()

        def _run_executor(self, info: Any) -> Any:
            scratch = [os.path.dirname(info.execution_output_uri), info.stateful_working_dir]
            outputs = _uris(info.output_dict)
            with observer.executing(
                Execution(info.execution_id, info.exec_properties, outputs, scratch)
            ):
                return super()._run_executor(info)

    def reusable_outputs(*arguments: Any) -> Any:
        outputs = stock_outputs(*arguments)
        return outputs if outputs is not None and observer.may_reuse(_uris(outputs)) else None

    launcher.Launcher, cache_utils._get_outputs_of_execution = ObservedLauncher, reusable_outputs
    try:
        yield
    finally:
        launcher.Launcher, cache_utils._get_outputs_of_execution = stock_launcher, stock_outputs


def _uris(artifacts: Mapping[str, Sequence[Any]]) -> list[str]:
    return [artifact.uri for found in artifacts.values() for artifact in found]
