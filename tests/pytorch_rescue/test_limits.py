"""Where the spill stands back, and what serves where there is none. The cards are simulated."""

import pytest

from tests.pytorch_rescue.cases import MIB, SMALL, bare, check_same, digests, outcomes, watched

pytestmark = pytest.mark.slow
NO_SPILL = {"TORCHCUDA_NO_MANAGED": "1"}


def test_a_job_that_is_healthy_bare_spills_nothing(lab):
    names = ["fits", "fits_once_the_cache_is_emptied", "convolves", "finds_its_batch"]
    env = {"TORCHCUDA_WORKSPACES_MIB": "500 1"}
    result, expected = watched(lab, "edges.py", names, env=env), bare(lab, "edges.py", names, SMALL, env=env)
    assert outcomes(result) == expected  # with every count of the simulator
    assert all(expected[name]["refusals"] for name in names[1:])
    assert (result.code, result.each("recoveries")) == (0, [[]])


def test_a_handler_for_memory_gets_its_error_unless_only_exact_will_do(lab):
    skipped = watched(lab, "edges.py", ["skips_batches"])
    assert digests(outcomes(skipped)) == digests(bare(lab, "edges.py", ["skips_batches"], SMALL))
    assert (skipped.code, skipped.record["fidelity"]) == (0, "unverified")
    assert "2 times" in skipped.err
    rescued = watched(lab, "edges.py", ["skips_batches"], "--fidelity", "exact")
    check_same(lab, "edges.py", ["skips_batches"], rescued)


def test_past_the_rungs_limit_the_job_gets_pytorchs_own_error(lab):
    result = watched(lab, "edges.py", ["far_too_large"])
    assert (result.code, result.each("kind")) == (1, ["gpu_oom"])
    assert "CUDA out of memory" in result.err
    assert outcomes(result)["far_too_large"]["managed_peak"] == 200 * MIB


def test_a_leak_is_named_and_does_not_fill_the_host(lab):
    result = watched(lab, "edges.py", ["leaks"])
    assert result.code == 1
    assert result.err.index("which is a leak") < result.err.index("CUDA out of memory")
    seen = outcomes(result)["leaks"]
    assert seen["managed_peak"] + seen["pinned"] <= 200 * MIB


@pytest.mark.parametrize(
    ("name", "env"),
    [
        pytest.param("deep", {"TORCHCUDA_OUTSIDE_MIB": "8"}, id="cublas"),
        pytest.param("pins_its_batches", {"TORCHCUDA_PINNED_MIB": "48"}, id="pinned"),
        pytest.param("deep", {"TORCHCUDA_DRIVER_SPILLS": "1"} | NO_SPILL, id="windows"),
    ],
)
def test_it_leaves_room_for_others_and_notices_a_driver_that_spills(lab, name, env):
    result = watched(lab, "edges.py", [name], env=env)
    check_same(lab, "edges.py", [name], result)
    assert [[each["remedy"] for each in recoveries] for recoveries in result.each("recoveries")] == [
        ["offload"]
    ]
    assert outcomes(result)[name]["steps"][-1]["copied"] > 0


def test_a_fraction_does_not_switch_it_off(lab):
    lab.ladder("ladder: [{memory_fraction: 0.5}, {offload: true}]")
    result = watched(lab, "edges.py", ["after_a_starved_cudnn"])
    check_same(lab, "edges.py", ["after_a_starved_cudnn"], result)
    assert result.each("settings") == [{}, {"memory_fraction": 0.5}]
    seen = outcomes(result)["after_a_starved_cudnn"]
    assert seen["card_peak"] <= 50 * MIB
    assert seen["managed_peak"] > 0


def test_with_no_spill_it_says_why_and_offloads_after_one_restart(lab):
    result = watched(lab, "edges.py", ["deep"], env=NO_SPILL)
    check_same(lab, "edges.py", ["deep"], result)
    assert result.each("settings") == [{}, {"offload": True}]
    assert "cannot lend it main memory" in " ".join(result.summary)


@pytest.mark.parametrize("environment", ["torch", "torch-old"])
def test_recomputing_alone_gives_the_same_bits(lab, environment):
    lab.ladder("ladder: [{recompute: true}]")
    names = ["under_a_general_handler"]
    result = watched(lab, "too_large.py", names, environment=environment)
    check_same(lab, "too_large.py", names, result, environment=environment)
    assert result.each("settings") == [{}, {"recompute": True}]
    assert not any(seen["managed_peak"] or seen["pinned_peak"] // MIB for seen in outcomes(result).values())


def test_an_activation_that_comes_out_differently_never_reaches_the_weights(lab):
    lab.ladder("ladder: [{recompute: true}]")
    result = watched(lab, "edges.py", ["does_not_repeat_itself"])
    assert (result.code, outcomes(result)["does_not_repeat_itself"]["steps"]) == (1, [])
    assert "came out differently" in result.err
