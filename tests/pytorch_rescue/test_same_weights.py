"""Jobs that overflow end at a large card's bits, with no restart. The cards are simulated."""

import pytest

from tests.pytorch_rescue.cases import JOBS, LARGE, MIB, SMALL, check_same, outcomes, watched

pytestmark = pytest.mark.slow
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
GROUPS = {
    "activations": "gpt unet autocast own_checkpoints in_place_after_instance_norm late_long_batch gan",
    "held": "logits frozen_weights own_optimiser state_is_read_and_written second_model growing_parameters "
    "keeps_what_it_loaded evaluation data_set_on_the_card",
    "awkward": "compiled two_threads neighbour side_effects data_is_swapped data_is_written uses_torch_func "
    "under_a_general_handler",
}
SAMPLE = ["under_a_general_handler", "own_optimiser", "second_model"]


def check_rescued(lab, names, **options):
    result = watched(lab, "too_large.py", names, **options)
    check_same(lab, "too_large.py", names, result, **options)
    assert len(result.record["attempts"]) == 1, result.err
    assert result.err.count("needs more memory than the GPU has") >= len(names), result.err
    return outcomes(result)


@pytest.mark.parametrize("group", GROUPS)
def test_whatever_overflows(lab, group):
    for name, seen in check_rescued(lab, GROUPS[group].split()).items():
        assert seen["managed_peak"] > 0, name


def test_on_an_old_release(lab):
    check_rescued(lab, SAMPLE, environment="torch-old")


def test_with_expandable_segments(lab):
    check_rescued(lab, SAMPLE, env=EXPANDABLE)


def test_a_settled_step_touches_nothing_that_has_spilled(lab):
    step = check_rescued(lab, ["many_steps"])["many_steps"]["steps"][-1]
    assert (step["far"], step["waits"]) == (0, 0)
    assert 0 < step["copied"] < 2 * 120 * MIB  # less than all of its activations, out and back


@pytest.mark.parametrize("way", ["sharded", "replicated"])
def test_two_ranks(lab, way):
    job = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 2, JOBS / "ranks.py", way]
    env = {"GLOO_SOCKET_IFNAME": "lo"}
    expected = lab.finish(lab.spawn([lab.cuda(LARGE, LARGE), *job], env=env))
    assert expected.code == 0, expected.err
    result = lab.run("--", lab.cuda(SMALL, SMALL), *job, env=env)
    assert (result.code, result.each("settings"), result.record["fidelity"]) == (0, [{}], "exact"), result.err
    assert sorted(result.out.split()) == sorted(expected.out.split()) != []
    assert result.err.count("needs more memory than the GPU has") == 2
