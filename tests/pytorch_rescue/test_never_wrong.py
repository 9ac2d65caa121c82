"""A job gets the same bits or an honest failure, and keeps the errors that it handles itself."""

import pytest

from tests.pytorch_rescue.cases import ENVIRONMENTS, in_share, run

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("environment", "settings", "names"),
    [
        ("torch", {}, ["convnet", "transformer", "adam", "resizing"]),
        ("torch", {"recompute": True}, ["convnet"]),
        ("torch-old", {}, ["convnet", "transformer"]),
    ],
)
def test_each_allocation_of_two_steps_is_refused_in_turn(lab, environment, settings, names):
    for name, case in run(lab, "sweep.py", names, environment, settings=settings).items():
        outcomes = case.hooked["outcomes"]
        assert set(outcomes) <= {"same", "out of memory", "not reached"}, (name, outcomes)
        # What is left is a Python number made into a tensor, and updates of a whole list of tensors.
        assert outcomes["same"] > sum(outcomes.values()) * (0.4 if name == "adam" else 0.8)
        assert case.hooked["moved"]


@pytest.mark.parametrize("environment", ENVIRONMENTS)
def test_a_job_that_is_healthy_or_handles_its_own_errors_goes_as_it_would_bare(lab, environment):
    handling = ["hand_written", "as_ultralytics_does", "skips_an_evaluation"]
    handling += ["accelerate", "optuna"] if environment == "torch" else []
    healthy = ["transforms", "own_error", "marked_for_the_compiler"]
    cases = run(lab, "untouched.py", in_share(99, handling + healthy), environment)
    assert [name for name, case in cases.items() if case.applied or not case.same] == []
    for name in handling:
        assert cases[name].hooked["refusals"] == cases[name].bare["refusals"] > 0
        assert any("handles its own" in event.get("refusal", "") for event in cases[name].events)
    assert cases["marked_for_the_compiler"].refusals == {"offload": "", "recompute": ""}


def test_unusual_circumstances(lab):
    declined = {
        "sharded": "FSDP",
        "deepspeed": "DeepSpeed",
        "cuda_graph": "CUDA graphs",
        "one_large_operator": "what one operator needs",
    }
    paced = ["slow_transfers", "fast_transfers", "no_room_to_recompute"]
    others = ["neighbour:99", "late_unseen_kernel:99", "changed_in_place:0.5"]
    cases = run(lab, "steered.py", [*in_share(0.4, [*declined, *paced]), *others])

    for name, reason in declined.items():
        assert (cases[name].hooked["error"], cases[name].applied) == ("OutOfMemoryError", {})
        assert reason in cases[name].refusals["offload"]
    assert [name for name in [*paced, "neighbour"] if not cases[name].same] == []
    assert "offload" in cases["neighbour"].applied

    slow, fast, tight = (cases[name] for name in paced)
    assert "backward pass. A step then took 0.50 times as long" in slow.applied["recompute"]
    assert "given up. A step then took 1.50 times as long" in fast.applied["recompute"]
    assert slow.hooked["refusals"] < fast.hooked["refusals"]
    assert "needed more memory than offloading" in tight.applied["recompute"]

    assert cases["late_unseen_kernel"].hooked["error"] == "Differs"
    for outcome in cases["changed_in_place"].bare, cases["changed_in_place"].hooked:
        assert "modified by an inplace operation" in outcome["traceback"]
