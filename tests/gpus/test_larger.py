"""A larger card comes before a changed experiment."""

import pytest

from launcher.inside.safe_train_inside.protocol import read_job_config
from tests.lab import eventually

pytestmark = pytest.mark.slow
NEEDS_12_GIB = "use(0, 192 * int(option('--batch-size')))"


@pytest.fixture
def job(lab, machine):
    lab.ladder("ladder: [{batch_size: halve, repeat: true}]")
    return [*machine.job(NEEDS_12_GIB), "--batch-size", 64]


def test_it_moves_before_it_halves_and_the_next_run_knows(lab, job):
    lab.cards("8192", "24576:0:90")
    first = lab.run("--", *job)
    assert (first.each("gpus"), first.each("settings")) == ([["0"], ["1"]], [{}, {}])
    assert first.record["fidelity"] == "exact"
    assert lab.run("--", *job, "--seed", 2).each("gpus") == [["1"]]
    assert lab.run("--fresh", "--", *job).each("gpus") == [["0"], ["1"]]


def test_it_moves_where_the_ladder_has_nothing_left(lab, job):
    lab.cards("8192", "24576:0:90")
    lab.ladder("ladder: [{memory_fraction: 0.5}]")
    assert lab.run("--", *job).each("gpus") == [["0"], ["1"]]


def test_it_moves_to_an_emptier_card_of_the_same_size(lab, job):
    lab.cards("16384:6000", "16384:0:90")
    assert lab.run("--", *job).each("gpus") == [["0"], ["1"]]


def test_an_exact_rung_needs_no_move(lab, machine):
    lab.cards("8192", "24576:0:90")
    lab.ladder("ladder: [{wait: 0.1s}]")
    assert lab.run("--", *machine.job("sys.exit(OOM if ATTEMPT == 1 else 0)")).each("gpus") == [["0"], ["0"]]


def test_it_halves_while_the_larger_card_is_taken_and_prefers_it_later(lab, job):
    lab.cards("8192", "24576:20000")
    result = lab.run("--", *job)
    assert (result.each("gpus"), result.each("settings")[-1]) == ([["0"], ["0"]], {"batch_size": 32})
    lab.cards("8192", "24576:4000:90")
    result = lab.run("--", *job)
    assert (result.each("gpus"), result.each("settings")) == ([["1"]], [{}])


def test_under_fidelity_it_waits_and_leaves_its_card_to_others(lab, machine, job):
    lab.cards("8192", "24576:20000")
    process = machine.start("job", "--fidelity", "exact", "--", *job)
    machine.hear("job", "too small for this job")
    assert lab.run("--wait", 0, "--", "true").each("gpus") == [["0"]]
    lab.cards("8192", "24576")
    assert lab.finish(process).code == 0
    assert [attempt["gpus"] for attempt in lab.records()[0]["attempts"]] == [["0"], ["1"]]


def test_when_the_wait_runs_out_the_ladder_decides(lab, job):
    lab.cards("8192", "24576:20000")
    strict = lab.run("--fidelity", "exact", "--wait", "0.2s", "--", *job)
    assert (strict.code, strict.each("gpus"), "Nothing is left to try" in strict.err) == (1, [["0"]], True)
    loose = lab.run("--wait", "0.2s", "--", *job)
    assert (loose.code, loose.each("settings")[-1]) == (0, {"batch_size": 32})


def test_runs_of_one_job_all_wait_for_the_card_that_one_of_them_needs(lab, machine):
    lab.cards("8192", "24576")
    lab.ladder("ladder: [{batch_size: halve}]")
    job = machine.job(
        "await_file('start'); use(0, 192 * int(option('--batch-size'))); stay(option('--seed'))"
    )
    runs = []
    for seed, words in enumerate(["Using GPU 1", "Using GPU 0", "Waiting"]):
        runs.append(machine.start(seed, "--", *job, "--batch-size", 64, "--seed", seed))
        machine.hear(seed, words)
    lab.write("start", "")
    eventually(lambda: [len(names) for names in machine.names("waiting")] == [0, 2])
    assert lab.run("--wait", 0, "--", "true").each("gpus") == [["0"]]
    for seed, process in enumerate(runs):
        assert machine.let_go(seed, process).code == 0
    sweep = [record["attempts"] for record in lab.records()[:3]]
    assert [[each["gpus"] for each in attempts] for attempts in sweep] == [[["1"]], [["0"], ["1"]], [["1"]]]
    assert not any(attempts[-1]["settings"] for attempts in sweep)


@pytest.mark.parametrize(
    ("larger", "rungs", "least"),
    [
        ("24576:0:90", "{micro_batches: 2}", "exact"),
        ("24576:20000", "{unified_memory: 3}, {micro_batches: 2}", "exact"),
        ("24576:20000", "{micro_batches: 2}, {unified_memory: 3}", "any"),
    ],
)
def test_only_exact_remedies_are_applied_in_place_while_a_restart_could_be_exact(lab, larger, rungs, least):
    lab.cards("8192", larger)
    lab.ladder(f"ladder: [{rungs}]")
    assert read_job_config(lab.run("--", "printenv", "SAFE_TRAIN_INSIDE").out).in_place_fidelity == least


@pytest.mark.parametrize(("dropout", "cards"), [(False, [["0"], ["0"]]), (True, [["0"], ["1"]])])
def test_slices_come_before_a_larger_card_only_where_they_are_exact(lab, dropout, cards):
    """The job sends the events that the Keras adapter does."""
    lab.cards("8192", "24576:0:90")
    lab.ladder("ladder: [{micro_batches: 2}]")
    job = lab.job(f"""
        from safe_train_inside import events, protocol
        events.send(protocol.Training(random_layers={dropout}))
        events.send(protocol.Offer(remedy="micro_batches"))
        sys.exit(OOM if ATTEMPT == 1 else 0)
    """)
    assert lab.run("--", *job).each("gpus") == cards
