"""How many slices follow an OOM."""

import pytest

from launcher.model.failure import Figures
from launcher.model.settings import Settings
from launcher.remedies.micro_batches import MicroBatches


def leap(slices, shape=(), needed=101):
    failed = Settings({"micro_batches": slices} if slices > 1 else {})
    figures = Figures(requested=needed, in_use=0, limit=100, shape=shape)
    new = slices * 2
    while MicroBatches().too_timid(failed, Settings({"micro_batches": new}), figures):
        new *= 2
    return new


@pytest.mark.parametrize(
    ("before", "shape", "needed", "after"),
    [
        (1, (), 101, 8),
        (1, (1024, 30, 30, 32), 400, 32),
        (8, (128, 30, 30, 32), 101, 32),
        (1, (16, 512, 512, 64), 101, 4),
        (1, (4, 512, 512, 64), 101, 2),
        (1, (3, 3, 512, 512), 101, 8),
    ],
    ids=["first", "far-too-large", "second", "small-batch", "tiny-batch", "kernel"],
)
def test_the_leap_is_bold_until_slices_get_small(before, shape, needed, after):
    assert leap(before, shape, needed) == after
