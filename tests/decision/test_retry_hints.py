"""Errors that get one smaller step, and those that get none."""

import pytest

pytestmark = pytest.mark.slow

INDEX = "RuntimeError: Expected canUse32BitIndexMath(input) to be true, but got false."
WEIGHTS = "ValueError: Make sure you have enough GPU RAM to fit the quantized model."
SHARED = "Error while creating shared memory segment /dev/shm/nccl-a (size 7340384)"
WORKER = "RuntimeError: DataLoader worker (pid(s) 12) exited unexpectedly"


@pytest.mark.parametrize(
    ("error", "most", "batches", "advice"),
    [
        (INDEX, 32, ["64", "32"], ""),
        (INDEX, 0, ["64", "32"], "smaller"),
        (WORKER, 0, ["64", "32"], "crashed"),
        (WEIGHTS, 0, ["64"], "weights"),
        (SHARED, 0, ["64"], "--shm-size"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_how_far_the_batch_is_lowered(lab, error, most, batches, advice):
    job = lab.job(f"batch_size = 64\nprint(batch_size)\nsys.exit({error!r} if batch_size > {most} else 0)")
    result = lab.run("--", *job)
    assert (result.out.split(), result.code) == (batches, int(not most))
    assert advice in result.record["advice"]


def test_a_ladders_own_rung_is_tried_for_weights_that_do_not_fit(lab):
    lab.ladder("ladder: [{batch_size: halve}, {args: [--load-in-8bit]}]")
    result = lab.run("--", *lab.job(f"batch_size = 64\nsys.exit(0 if sys.argv[1:] else {WEIGHTS!r})"))
    assert (result.code, result.each("settings")) == (0, [{}, {"args": ["--load-in-8bit"]}])
