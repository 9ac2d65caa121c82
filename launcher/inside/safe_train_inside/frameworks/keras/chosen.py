"""Which remedies are on for a step, and which to try next. The kinds of step are train, test and predict."""

import contextlib
from typing import Any, Container, Iterator, List, NamedTuple, Optional, Sequence

from ...protocol import JobConfig
from .journal import INFERENCE_SLICES, MICRO_BATCHES, RECOMPUTE

# An attempt that starts with `inference_slices` may be unable to take more as it runs.
_FROM_THE_START = 16
_SMALL_SLICE = 4


class Choice(NamedTuple):
    slices: int = 1
    name: str = MICRO_BATCHES  # of the rung that the slices come under
    least: str = "any"  # the fidelity that they must keep
    recompute: bool = False

    @property
    def value(self) -> Any:
        """The slices as a ladder would give them."""
        return self.slices if self.name == MICRO_BATCHES else True


class Step(NamedTuple):
    model: Any
    kind: str
    choice: Choice
    real: Any = None  # the batch, where it is known before the step is traced


job_config = JobConfig()
running: List[Step] = []  # shared by all threads, since a strategy runs its replicas in threads


@contextlib.contextmanager
def run(step: Step) -> Iterator[None]:
    running.append(step)
    try:
        yield
    finally:
        running[:] = [each for each in running if each is not step]


def step_of(model: Any, kind: str) -> Step:
    steps = [step for step in running if step.model is model and step.kind == kind]
    return steps[-1] if steps else Step(model, kind, ordered(kind))


def ordered(kind: str) -> Choice:
    choice = Choice(job_config.settings.get(MICRO_BATCHES, 1), least=job_config.fidelity)
    if kind == "train":
        return choice._replace(recompute=bool(job_config.settings.get(RECOMPUTE)))
    if job_config.settings.get(INFERENCE_SLICES):
        return choice._replace(slices=max(choice.slices, _FROM_THE_START), name=INFERENCE_SLICES)
    return choice


def allowed(name: str) -> List[Any]:
    """The values that the ladder has for a remedy that may be applied in place."""
    return [value for each, value in job_config.in_place if each == name]


def rung_of_slices(kind: str) -> str:
    return INFERENCE_SLICES if kind != "train" and allowed(INFERENCE_SLICES) else MICRO_BATCHES


def following(
    now: Choice, kind: str, most: int, can_recompute: bool, refused: Container[str]
) -> Optional[Choice]:
    """Slices where they are exact, since they are the cheapest. Then recomputation. Then both.

    `refused` has the fidelities that slices of this step were found not to keep.
    """
    name = rung_of_slices(kind)
    bold, wary = (_more(now.slices, most, allowed(name), factor) for factor in (4, 2))
    if kind == "train" and bold and "exact" not in refused:
        return now._replace(slices=bold, name=name, least="exact")
    if kind == "train" and can_recompute and allowed(RECOMPUTE) and not now.recompute:
        return now._replace(recompute=True)
    if bold and job_config.fidelity not in refused:
        return now._replace(slices=wary if kind == "train" else bold, name=name, least=job_config.fidelity)
    return None


def _more(slices: int, most: int, values: Sequence[Any], factor: int) -> int:
    """0 if there are no more. A failure costs seconds, so exact slices leap until they are small."""
    grown = slices * (factor if most >= slices * factor * _SMALL_SLICE else 2)
    counts = [min(grown if value is True or value == "double" else value, most) for value in values]
    return next((count for count in counts if count > slices), 0)
