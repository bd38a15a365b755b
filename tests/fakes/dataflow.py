"""Stands for Dataflow: Beam's local engine, in an image that may hold other code."""

from unittest import mock

from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from components.base import image

FLAGS = [f"--runner={__name__}.FakeDataflowRunner", "--project=my-project", "--region=us-east1"]
FLAGS += ["--sdk_container_image=own", "--temp_location=gs://fake-bucket/temp"]


class FakeDataflowRunner(FnApiRunner):
    image_version = None
    on_submit = None  # Is given each job's options.

    def run_pipeline(self, pipeline, options):
        if self.on_submit:
            self.on_submit(options.get_all_options(drop_default=True))
        held = self.image_version or image.code_version()
        with mock.patch.object(image, "code_version", return_value=held):
            return super().run_pipeline(pipeline, options)
