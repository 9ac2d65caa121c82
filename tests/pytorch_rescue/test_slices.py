"""A pass without gradients is run in slices only where that gives the same numbers."""

import pytest

from tests.pytorch_rescue.cases import ENVIRONMENTS, ONE_THREAD, command, read, run

pytestmark = pytest.mark.slow

SLICED = ["unet", "gpt_twice", "sequence_first", "with_its_loss", "after_training"]
REFUSED = {
    "batch_statistics": "depends on the others",
    "faint_coupling": "depends on the others",
    "one_outlier": "depends on the others",
    "by_position": "depends on the others",
    "by_batch_size": "depends on the size of the batch",
    "random_numbers": "draws random numbers",
    "pythons_random_numbers": "draws random numbers",
    "writes_its_input": "writes to its input",
    "counts_calls": "changes its own attributes",
    "collects": "keeps something of each batch",
    "hooked": "forward hook",
    "talks_to_ranks": "talks to other ranks",
}


def test_an_evaluation_in_half_its_memory_is_exact_with_no_restart(lab):
    result = lab.run("--", *command("evaluations.py", *SLICED), env=ONE_THREAD)
    assert {name: case.hooked["distance"] < 1e-6 for name, case in read(result).items()} == dict.fromkeys(
        SLICED, True
    )
    assert (result.record["fidelity"], result.each("kind")) == ("exact", ["none"])
    assert ("inference_slices", "evaluation") in [
        (r["remedy"], r["phase"]) for r in result.each("recoveries")[0]
    ]


@pytest.mark.parametrize("environment", ENVIRONMENTS)
def test_a_model_that_slices_would_change_keeps_its_error(lab, environment):
    cases = run(lab, "evaluations.py", [*REFUSED, "sequence_first"], environment)
    assert cases["sequence_first"].hooked["distance"] < 1e-6
    for name, reason in REFUSED.items():
        assert (cases[name].hooked.get("error"), cases[name].applied) == ("OutOfMemoryError", {}), name
        assert reason in cases[name].refusals["inference_slices"], name
