"""Puts a registered version on the task's Vertex AI endpoint."""

from collections.abc import Callable
from typing import Any, NamedTuple

from google.api_core.exceptions import NotFound

from components.cloud import vertex
from components.cloud.clients import vertex_client
from components.cloud.errors import VERTEX, explained
from components.cloud.registry import model_name, version_alias, version_name
from modules.errors import InputError
from modules.task import Task

_BEING_DEPLOYED = "0"  # Stands for the new deployment in a traffic split.


class Deployment(NamedTuple):
    model: str
    predict_url: str


def deploy(task: Task, version: int | None, note: Callable[[str], None]) -> Deployment:
    """Earlier versions serve until the new one is healthy, and are then removed to save money."""
    with explained(VERTEX), vertex_client("Endpoint", task.cloud) as client:
        model = _registered(task, version)
        endpoint = _endpoint(client, task, note)
        deployed = {
            entry.id: version_name(entry.model, entry.model_version_id)
            for entry in endpoint.deployed_models
        }
        for other in deployed.values():
            if _entry_id(other) != _entry_id(model):
                raise InputError(
                    f"the endpoint {endpoint.name} also holds {other}, which would lose its "
                    "traffic. Undeploy that model first."
                )
        wanted = model.rpartition("/")[2]
        live = next((id_ for id_, name in deployed.items() if name.endswith(f"/{wanted}")), None)
        if live is None:
            note(f"Deploying {model}. This can take half an hour, and goes on if you interrupt.")
            live = _deploy_model(client, task, endpoint.name, model)
        elif endpoint.traffic_split.get(live) != 100:
            client.update_endpoint(
                endpoint={"name": endpoint.name, "traffic_split": {live: 100}},
                update_mask={"paths": ["traffic_split"]},
                **vertex.REPEATABLE,
            )
        for id_ in sorted(deployed.keys() - {live}):
            note(f"Removing {deployed[id_]} from the endpoint.")
            request = {"endpoint": endpoint.name, "deployed_model_id": id_}
            vertex.outcome(client.undeploy_model(request, **vertex.ONCE))
    host = f"{task.cloud.region}-aiplatform.googleapis.com"
    return Deployment(model, f"https://{host}/v1/{endpoint.name}:predict")


def _entry_id(model: str) -> str:
    """Replies spell the project as its number, so whole names cannot be compared."""
    return model.rpartition("/")[2].partition("@")[0]


def _registered(task: Task, version: int | None) -> str:
    name = f"{model_name(task)}@{'default' if version is None else version_alias(version)}"
    with vertex_client("Model", task.cloud) as client:
        try:
            model = client.get_model(name=name, **vertex.REPEATABLE)
        except NotFound:
            raise InputError(
                f"{name} is not in Model Registry. A version is added when a run started by "
                "`tfxpress submit` passes the gate; check --version, --project and --region."
            ) from None
    return version_name(model.name, model.version_id)


def _endpoint(client: Any, task: Task, note: Callable[[str], None]) -> Any:
    name = f"{vertex.parent(task)}/endpoints/{vertex.resource_id(task)}"
    try:
        return client.get_endpoint(name=name, **vertex.REPEATABLE)
    except NotFound:
        note(f"Creating {name}.")
    request = {
        "parent": vertex.parent(task),
        "endpoint_id": vertex.resource_id(task),
        "endpoint": {"display_name": task.name, "labels": vertex.labels(task)},
    }
    return vertex.outcome(client.create_endpoint(request, **vertex.ONCE))


def _deploy_model(client: Any, task: Task, endpoint: str, model: str) -> str:
    settings = task.cloud.endpoint
    request = {
        "endpoint": endpoint,
        "traffic_split": {_BEING_DEPLOYED: 100},
        # No service account: the default one can read the model's files and nothing else.
        "deployed_model": {
            "model": model,
            "dedicated_resources": {
                "machine_spec": {"machine_type": settings.machine_type},
                "min_replica_count": settings.min_replicas,
                "max_replica_count": settings.max_replicas,
            },
        },
    }
    return str(vertex.outcome(client.deploy_model(request, **vertex.ONCE)).deployed_model.id)
