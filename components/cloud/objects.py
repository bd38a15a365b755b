"""What TensorFlow's file layer cannot do on Cloud Storage."""

from google.api_core.exceptions import PreconditionFailed

from components.cloud.clients import storage_client
from components.cloud.errors import STORAGE, explained


def create_if_absent(url: str, content: bytes) -> bool:
    """Atomic. False if another object has the name."""
    bucket, _, name = url.removeprefix("gs://").partition("/")
    with explained(STORAGE):
        try:
            blob = storage_client().bucket(bucket).blob(name)
            blob.upload_from_string(content, "application/octet-stream", if_generation_match=0)
        except PreconditionFailed:
            return False
    return True
