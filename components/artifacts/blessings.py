"""ModelBlessing and InfraBlessing artifacts, whoever wrote them."""

from tfx.types import Artifact, standard_artifacts

from components.base import storage

KINDS = (standard_artifacts.ModelBlessing, standard_artifacts.InfraBlessing)
BLESSED = "blessed"
# Of a step that was given nothing to decide.
UNDECIDED = "undecided"


def allows_push(blessing: Artifact) -> bool:
    """Stock components set both a property and a marker file. Either will do; silence will not."""
    if blessing.has_custom_property(BLESSED):
        return bool(blessing.get_custom_property(BLESSED) == 1)
    markers = {"BLESSED", "INFRA_BLESSED"} & set(storage.list_names(blessing.uri))
    return bool(markers) or blessing.has_custom_property(UNDECIDED)
