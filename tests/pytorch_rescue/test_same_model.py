"""In half the memory that it needs, a job ends at the bits that it would with no limit."""

import json
import shlex

import pytest

from tests.lab import Lab
from tests.pytorch_rescue.cases import ENVIRONMENTS, ONE_THREAD, command, in_share, read, run

pytestmark = pytest.mark.slow

ORDINARY = ["unet", "gpt", "gan", "autocast", "late_long_batch"]
AWKWARD = [
    "recurrent",
    "side_effects",
    "own_checkpoints",
    "swapped_data",
    "row_of_layers",
    "changed_before_backward",
    "unseen_kernel",
]
# Weights and gradients stay on the card, and they alone are half of that job.
TRAININGS = [*in_share(0.5, ORDINARY + AWKWARD), "heavy_optimiser:0.65"]


def launched(lab, *words):
    return lab.run("--", *words, env=ONE_THREAD)


def assert_exact_in_place(result):
    assert (result.record["fidelity"], result.each("kind")) == ("exact", ["none"]), result.err
    assert "offload" in [each["remedy"] for each in result.each("recoveries")[0]]


def assert_rescued(cases):
    assert {name: case.hooked.get("traceback") for name, case in cases.items() if not case.same} == {}
    assert [name for name, case in cases.items() if not case.hooked["refusals"]] == []


@pytest.mark.parametrize("environment", ENVIRONMENTS)
def test_with_no_config_and_no_restart(lab, environment):
    result = launched(lab, *command("trainings.py", *TRAININGS, environment=environment))
    cases = read(result)
    assert len(cases) == len(TRAININGS)
    assert_rescued(cases)
    assert_exact_in_place(result)


def test_under_trainer_lightning_and_two_ranks(lab):
    names = ["trainer", "lightning_fit", "two_ranks"]
    result = launched(lab, *command("trainers.py", *in_share(0.5, names), "lightning_finder:99"))
    cases = read(result)
    assert list(cases) == [*names, "lightning_finder"]
    assert_rescued(cases)  # the finder has met its limit, and chosen the batch that it does bare
    assert_exact_in_place(result)


@pytest.mark.parametrize("environment", ENVIRONMENTS)
def test_by_recomputing(lab, environment):
    alone = ["gpt", "side_effects", "own_checkpoints", "swapped_data", "changed_before_backward"]
    others = ["gan", "autocast", "recurrent", "row_of_layers", "unseen_kernel"]
    names = alone + others if environment == "torch" else ["gpt", "own_checkpoints", "gan"]
    cases = run(lab, "trainings.py", in_share(0.5, names), environment, settings={"recompute": True})
    assert [name for name, case in cases.items() if not (case.same and "recompute" in case.applied)] == []
    assert [name for name in alone if name in cases and cases[name].hooked["refusals"]] == []


@pytest.fixture(scope="module")
def unlimited(tmp_path_factory):
    names, lab = ["large", "crowded", "compiled"], Lab(tmp_path_factory.mktemp("unlimited"))
    result = lab.finish(lab.spawn(command("script.py", *(w for n in names for w in (n, 0))), env=ONE_THREAD))
    return dict(zip(names, map(json.loads, result.out.splitlines()), strict=True))


def last_digest(result):
    assert result.code == 0, result.err
    return json.loads(result.out.splitlines()[-1])["digest"]


@pytest.mark.xdist_group("unlimited")
def test_the_third_of_three_trials_in_a_shell_loop(lab, unlimited):
    trial = f"{shlex.join(command('script.py'))} $size {unlimited['large']['peak'] / 2}"
    result = launched(lab, "sh", "-c", f"for size in small small large; do {trial}; done")
    assert len(result.out.splitlines()) == 3
    assert last_digest(result) == unlimited["large"]["digest"]
    assert_exact_in_place(result)


@pytest.mark.xdist_group("unlimited")
def test_a_restart_has_offload_on_and_a_full_host_leads_to_the_next_rung(lab, unlimited):
    result = launched(lab, *command("script.py", "crowded", unlimited["crowded"]["peak"] / 2))
    assert last_digest(result) == unlimited["crowded"]["digest"]
    assert result.each("settings") == [{}, {"offload": True}, {"offload": True, "recompute": True}]
    assert result.record["fidelity"] == "exact"
    assert "Computing them again took" in result.err


def test_the_hooks_leave_very_quick_steps_and_come_back_for_an_evaluation(lab):
    result = launched(lab, *command("script.py", "quick", 4096))
    assert [[each["remedy"] for each in attempt] for attempt in result.each("recoveries")] == [
        ["inference_slices"]
    ]
    assert (result.code, result.record["fidelity"]) == (0, "exact")


@pytest.mark.xdist_group("unlimited")
def test_a_handler_that_crashes_gets_the_error_only_once(lab, unlimited):
    result = launched(lab, *command("script.py", "broken_handler", unlimited["large"]["peak"] / 2))
    assert last_digest(result) == unlimited["large"]["digest"]
    assert result.each("settings") == [{}, {"offload": True}]
    assert result.record["fidelity"] == "exact"


@pytest.mark.xdist_group("unlimited")
def test_a_compiled_model_is_restarted_with_the_compilers_own_budget(lab, unlimited):
    result = launched(lab, *command("script.py", "compiled", unlimited["compiled"]["peak"] * 0.8))
    assert last_digest(result) == unlimited["compiled"]["digest"]
    assert result.each("settings") == [{}, {"recompute": True}]
    assert result.record["fidelity"] == "exact"
