"""The remedies by name."""

from launcher.remedies.batch_size import BatchSize, EvaluationBatch
from launcher.remedies.expandable_segments import ExpandableSegments
from launcher.remedies.free_models import FreeModels
from launcher.remedies.inference_slices import InferenceSlices
from launcher.remedies.input_scale import InputScale
from launcher.remedies.jax_pool import JaxPool
from launcher.remedies.loader_workers import LoaderWorkers
from launcher.remedies.memory_fraction import MemoryFraction
from launcher.remedies.micro_batches import MicroBatches
from launcher.remedies.offload import Offload
from launcher.remedies.own_knob import OwnKnob
from launcher.remedies.recompute import Recompute
from launcher.remedies.remedy import Remedy
from launcher.remedies.unified_memory import UnifiedMemory

REMEDIES = {
    each.name: each
    for each in (
        MemoryFraction(),
        JaxPool(),
        ExpandableSegments(),
        InferenceSlices(),
        Offload(),
        Recompute(),
        MicroBatches(),
        LoaderWorkers(),
        BatchSize(),
        InputScale(),
        UnifiedMemory(),
    )
}
_WITHOUT_A_RUNG = {each.name: each for each in (EvaluationBatch(), FreeModels())}


def remedy(name: str) -> Remedy:
    return REMEDIES.get(name) or _WITHOUT_A_RUNG.get(name) or OwnKnob(name)
