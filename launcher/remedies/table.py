"""The remedies by name."""

from launcher.remedies.batch_size import BatchSize
from launcher.remedies.input_scale import InputScale
from launcher.remedies.memory_fraction import MemoryFraction
from launcher.remedies.micro_batches import MicroBatches
from launcher.remedies.own_knob import OwnKnob
from launcher.remedies.remedy import Remedy

REMEDIES = {each.name: each for each in (MemoryFraction(), MicroBatches(), BatchSize(), InputScale())}


def remedy(name: str) -> Remedy:
    return REMEDIES.get(name) or OwnKnob(name)
