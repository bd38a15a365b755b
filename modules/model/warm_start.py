"""What a network hands on to the next one, so that it need not start from nothing."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import pandas as pd

from modules.model.clocks import Trending
from modules.model.deep import Ensemble
from modules.model.network import WideAndDeep

WARM_START_FILE = "assets.extra/warm_start.npz"


@dataclass(frozen=True)
class WarmStart:
    # Equal for two networks that have the same inputs, label, split and code.
    recipe: str
    # How many steps it took to learn the weights from nothing.
    steps: int
    # From before the network learned the validation rows, which so stay unseen.
    weights: list[np.ndarray]
    # By the position of a table among the weights: a hash of what each row stands for.
    row_keys: dict[int, np.ndarray]

    @classmethod
    def from_bytes(cls, content: bytes) -> "WarmStart":
        with np.load(io.BytesIO(content)) as saved:
            count = sum(name.startswith("weights") for name in saved)
            return cls(
                str(saved["recipe"]),
                int(saved["steps"]),
                [saved[f"weights{at}"] for at in range(count)],
                {at: saved[f"keys{at}"] for at in range(count) if f"keys{at}" in saved},
            )

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {f"weights{at}": values for at, values in enumerate(self.weights)}
        arrays |= {f"keys{at}": keys for at, keys in self.row_keys.items()}
        content = io.BytesIO()
        np.savez(content, recipe=self.recipe, steps=self.steps, **arrays)
        return content.getvalue()

    def restore(self, model: keras.Model, keys: Mapping[int, np.ndarray]) -> bool:
        """Whether the weights fit the model. A new category keeps its untrained row."""
        variables = model.trainable_variables
        if len(variables) != len(self.weights) or keys.keys() != self.row_keys.keys():
            return False
        values = [np.array(variable.numpy()) for variable in variables]
        for at, (value, saved) in enumerate(zip(values, self.weights, strict=True)):
            if at in keys and value.shape[1:] == saved.shape[1:]:
                found = pd.Index(self.row_keys[at]).get_indexer(keys[at])
                value[found >= 0] = saved[found[found >= 0]]
            elif value.shape == saved.shape:
                values[at] = saved
            elif _is_ensemble(variables[at]) and value.shape[1:] == saved.shape[1:]:
                values[at] = np.resize(saved, value.shape)
            else:
                return False
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        return True


def row_keys(model: keras.Model, vocabularies: Mapping[str, np.ndarray]) -> dict[int, np.ndarray]:
    """For the default network's tables. `vocabularies` has the hashes of an input's values."""
    network = model.network if isinstance(model, Trending) else model
    if not isinstance(network, WideAndDeep):
        return {}
    positions = {id(variable): at for at, variable in enumerate(model.trainable_variables)}

    def keys(name: str, ids: np.ndarray) -> np.ndarray:
        """An id past the vocabulary, or without one, stands for itself."""
        known = vocabularies.get(name, np.empty(0, np.int64))
        listed = (ids >= 0) & (ids < len(known))
        found = np.where(ids < 0, ids, ids - len(known))
        found[listed] = known[ids[listed]]
        return found

    tables = {
        positions[id(table)]: keys(name, np.arange(table.shape[0]))
        for name, table in network.embeddings.items()
    }
    for name, bag in (*network.bags.items(), *network.texts.items()):
        ids = np.append(-1, np.flatnonzero(bag.slots.numpy()))
        tables[positions[id(bag.table)]] = keys(name, ids)
    return tables


def _is_ensemble(variable: keras.Variable) -> bool:
    """Its first axis is the members, of which a table has fewer as it grows."""
    return Ensemble.NAME in variable.path.split("/")
