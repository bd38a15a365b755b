"""Google's errors as short messages that end with the remedy."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from google.api_core import exceptions as api
from google.auth import exceptions as auth

from components.cloud.credentials import LOG_IN
from modules.errors import InputError, TfxpressError

_DISABLED_SIGNS = ("SERVICE_DISABLED", "accessNotConfigured", "has not been used in project")
_BILLING_SIGNS = ("BILLING_DISABLED", "billingNotEnabled")
_QUOTA_SIGNS = ("quotaExceeded", "rateLimitExceeded")
_MAX_DETAIL = 400


class Service(NamedTuple):
    name: str
    api: str
    roles: str


BIGQUERY = Service(
    "BigQuery",
    "bigquery.googleapis.com",
    "roles/bigquery.jobUser on the project, and on the dataset roles/bigquery.dataViewer "
    "(dataEditor to write)",
)
BIGQUERY_STORAGE = Service(
    "The BigQuery Storage API",
    "bigquerystorage.googleapis.com",
    "roles/bigquery.readSessionUser on the project",
)
VERTEX = Service(
    "Vertex AI",
    "aiplatform.googleapis.com",
    "roles/aiplatform.user on the project, and roles/iam.serviceAccountUser on the service account",
)
STORAGE = Service(
    "Cloud Storage", "storage.googleapis.com", "roles/storage.objectUser on the bucket"
)


@contextlib.contextmanager
def explained(service: Service) -> Iterator[None]:
    """Wraps calls to one service."""
    try:
        yield
    except (api.GoogleAPIError, auth.GoogleAuthError) as error:
        raise _explain(error, service) from None


def _explain(error: Exception, service: Service) -> TfxpressError:
    if isinstance(error, api.RetryError) and error.cause:
        error = error.cause
    detail = _detail(error)
    # BigQuery answers 403 for quotas, billing and disabled APIs too; only the reason differs.
    reasons = [entry.get("reason") for entry in getattr(error, "errors", ()) if type(entry) is dict]
    signs = f"{reasons} {getattr(error, 'reason', '')} {detail}"

    def shows(wanted: tuple[str, ...]) -> bool:
        return any(sign in signs for sign in wanted)

    if isinstance(error, auth.DefaultCredentialsError):
        return InputError(f"no usable Google Cloud credentials were found. {LOG_IN}")
    # gRPC reports a failed token refresh as an unavailable service.
    if isinstance(error, auth.RefreshError | api.Unauthorized) or "metadata from plugin" in detail:
        return InputError(f"the Google Cloud credentials were not accepted: {detail} {LOG_IN}")
    if shows(_DISABLED_SIGNS):
        return InputError(
            f"{service.name} is not enabled in the project. "
            f"Run `gcloud services enable {service.api}`, wait a minute, and try again."
        )
    if shows(_BILLING_SIGNS):
        return InputError(f"{service.name} needs billing. Run `gcloud billing projects link`.")
    if isinstance(error, api.TooManyRequests) or shows(_QUOTA_SIGNS):
        return TfxpressError(
            f"{service.name} is out of quota: {detail} "
            "Try again later, or ask for more at https://console.cloud.google.com/iam-admin/quotas."
        )
    if shows(("responseTooLarge",)):
        return InputError(
            "the query's result is over BigQuery's limit for temporary tables. "
            "Set cloud.bigquery_dataset to a dataset of yours in the table's location."
        )
    if shows(("bytesBilledLimitExceeded",)):
        return InputError(f"BigQuery stopped the query: {detail} Raise cloud.max_gb_billed.")
    if shows(("session expired",)):
        return InputError(
            "BigQuery ends a read after six hours, and the rows had not all arrived. Read fewer, "
            "or run nearer to the data, on Vertex AI or Dataflow."
        )
    if isinstance(error, api.Forbidden):
        return InputError(f"{service.name} denied permission: {detail} Grant {service.roles}.")
    if isinstance(error, api.NotFound):
        return InputError(f"{service.name}: {detail} Check the name, project and location.")
    if isinstance(error, api.BadRequest | api.Conflict):
        return InputError(f"{service.name} refused the request: {detail}")
    return TfxpressError(f"{service.name} failed: {detail} Check the connection and try again.")


def _detail(error: Exception) -> str:
    """The service's own sentence, without the URL and job footer that the REST client adds."""
    listed = [entry.get("message") for entry in getattr(error, "errors", ()) if type(entry) is dict]
    text = next(filter(None, listed), None) or getattr(error, "message", None) or str(error)
    return " ".join(text.split())[:_MAX_DETAIL].rstrip(".") + "."
