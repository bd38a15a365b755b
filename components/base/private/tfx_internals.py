"""What we need of TFX and tf.Transform that they do not make public."""

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform import impl_helper
from tfx.orchestration.portable import launcher


def tensor_to_arrow_converter(transformed_schema: schema_pb2.Schema) -> Any:
    """The converter that `TransformDataset` uses, so our records are laid out as its are."""
    return impl_helper.make_tensor_to_arrow_converter(transformed_schema)


@contextlib.contextmanager
def observed_launches(
    around_step: Callable[[str], AbstractContextManager], on_execute: Callable[[], None]
) -> Iterator[None]:
    """LocalDagRunner has no callbacks. `on_execute` is called unless the step is cached."""
    stock = launcher.Launcher

    class ObservedLauncher(launcher.Launcher):
        def launch(self) -> Any:
            with around_step(self._pipeline_node.node_info.id):
                return super().launch()

        def _run_executor(self, execution_info: Any) -> Any:
            on_execute()
            return super()._run_executor(execution_info)

    launcher.Launcher = ObservedLauncher
    try:
        yield
    finally:
        launcher.Launcher = stock
