"""Runs an added component's own executor, once the task's module is there to import it from."""

import copy
import functools
import logging
from typing import Any

from pydantic import BaseModel
from tfx.dsl.components.base.base_beam_executor import BaseBeamExecutor
from tfx.types import Artifact
from tfx.utils import import_utils

from components.added import stock_tools
from components.base.beam_setup import beam_pipeline
from components.base.step import ADDED_STEP_PARAMETER, StepExecutor
from modules.errors import InputError, TfxpressError
from modules.model.hooks import blaming_module
from modules.task.code import UserCode


class AddedStep(BaseModel, frozen=True):
    """Travels as a parameter, and so is part of the step's cache key."""

    name: str
    executor: str
    # None if the step needs none of it.
    module: UserCode | None
    code: str


class Executor(StepExecutor):
    def Do(
        self,
        input_dict: dict[str, list[Artifact]],
        output_dict: dict[str, list[Artifact]],
        exec_properties: dict[str, Any],
    ) -> Any:
        parameters = dict(exec_properties)
        step = AddedStep.model_validate_json(parameters.pop(ADDED_STEP_PARAMETER))
        # Given flags, a stock executor builds a package of TFX; given none, it downloads Prism.
        context = copy.copy(self.context)
        context.beam_pipeline_args = []
        context.make_beam_pipeline_fn = functools.partial(beam_pipeline, self.beam_flags)
        try:
            with blaming_module():
                if step.module:
                    step.module.load()
                kind: type[BaseBeamExecutor] = import_utils.import_class_by_path(step.executor)
                stock_tools.choose_signature(kind, input_dict, parameters, context.get_tmp_path())
                result = kind(context).Do(input_dict, output_dict, parameters)
        except TfxpressError:
            raise
        except Exception as error:
            logging.exception("%s failed", step.name)
            cause = (str(error).strip().splitlines() or [""])[-1][:300]
            raise InputError(
                f"The added step {step.name} failed: {type(error).__name__}: {cause}\nCheck how"
                " add_components sets it up. The run's log has the details."
            ) from error
        stock_tools.mark_undecided(kind, output_dict)
        return result
