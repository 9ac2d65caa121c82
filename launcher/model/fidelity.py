"""How near a run is to the command as typed."""

from collections.abc import Iterable
from typing import NamedTuple

from launcher.inside.safe_train_inside.protocol import FIDELITIES

EXACT, EQUIVALENT, UNVERIFIED, CHANGED = FIDELITIES
FLOORS = (EXACT, EQUIVALENT, "any")  # what --fidelity takes
MEANINGS = {
    EXACT: "It is the model that the command as typed gives, up to rounding.",
    EQUIVALENT: "It is the same experiment with other random draws.",
    UNVERIFIED: "It is meant to be the same experiment, but safe-train could not see that.",
    CHANGED: "It is not the experiment that you typed.",
}
# Variables that only say how memory is handed out.
NEUTRAL_VARIABLES = (
    *("TF_FORCE_GPU_ALLOW_GROWTH", "TF_GPU_ALLOCATOR", "TF_CUDNN_", "XLA_PYTHON_CLIENT_"),
    *("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"),
)


class Caveat(NamedTuple):
    fidelity: str
    text: str = ""


def worst(fidelities: Iterable[str]) -> str:
    return max(fidelities, key=FIDELITIES.index, default=EXACT)
