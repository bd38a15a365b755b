"""Clients of Google's services. An emulator's variable redirects one, without credentials."""

import os
from typing import Any

import google.auth
import grpc
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import DefaultCredentialsError

from modules.errors import InputError
from modules.task.cloud import Cloud

BIGQUERY_EMULATOR = "BIGQUERY_EMULATOR_HOST"  # The library's own variable: http://HOST:PORT
BIGQUERY_STORAGE_EMULATOR = "BIGQUERY_STORAGE_EMULATOR_HOST"  # HOST:PORT
STORAGE_EMULATOR = "STORAGE_EMULATOR_HOST"  # The library's own variable: http://HOST:PORT
VERTEX_EMULATOR = "VERTEX_EMULATOR_HOST"  # HOST:PORT
REQUEST_SECONDS = 60


def bigquery_client(cloud: Cloud) -> Any:
    from google.cloud import bigquery

    credentials, own_project = _credentials(BIGQUERY_EMULATOR)
    project = cloud.project or own_project
    if not project:
        raise InputError(
            "BigQuery needs a project to bill. Add cloud.project to the task file, "
            "or give --set cloud.project=..."
        )
    return bigquery.Client(project, credentials)


def bigquery_read_client() -> Any:
    from google.cloud.bigquery_storage_v1 import BigQueryReadClient

    return grpc_client(BigQueryReadClient, BIGQUERY_STORAGE_EMULATOR)


def storage_client(may_be_anonymous: bool = False) -> Any:
    """A public bucket can be read without credentials, as TensorFlow reads it."""
    from google.cloud import storage

    try:
        credentials, _ = _credentials(STORAGE_EMULATOR)
    except DefaultCredentialsError:
        if not may_be_anonymous:
            raise
        credentials = AnonymousCredentials()
    # Newer clients would ask for each bucket's details, only to label traces.
    os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
    return storage.Client(None, credentials)  # Objects need no project.


def vertex_client(service: str, cloud: Cloud) -> Any:
    """`service` is Model, Endpoint, Pipeline or Schedule.

    These are the generated clients: the high-level ones create buckets and edit their policies.
    """
    from google.cloud import aiplatform_v1

    return grpc_client(
        getattr(aiplatform_v1, f"{service}ServiceClient"),
        VERTEX_EMULATOR,
        api_endpoint=f"{cloud.required('region')}-aiplatform.googleapis.com",
    )


def grpc_client(kind: Any, emulator_variable: str, **options: str) -> Any:
    if host := os.environ.get(emulator_variable):
        # gRPC's default refuses replies of over 4 MB.
        channel = grpc.insecure_channel(host, [("grpc.max_receive_message_length", -1)])
        return kind(transport=kind.get_transport_class("grpc")(channel=channel))
    return kind(credentials=_credentials(emulator_variable)[0], client_options=options)


def _credentials(emulator_variable: str) -> tuple[Any, str | None]:
    """The caller's credentials, and the project that they name."""
    if os.environ.get(emulator_variable):
        return AnonymousCredentials(), None
    credentials, project = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
    return credentials, project
