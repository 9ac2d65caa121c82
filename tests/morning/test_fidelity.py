"""What listings and the report say of fidelity, sweeps and progress."""

import json
import re
import time
from html import unescape

import pytest

from launcher.results.history.labels import Label
from launcher.results.history.night import find_night
from launcher.results.history.records import Records
from launcher.results.history.running import progress_of
from launcher.results.report.terminal import night_text, runs_text
from tests.morning.records import DAY, HOUR, SLICED, make_run, shelve

HALVED = {"settings": {"batch_size": 16}, "fidelity": "changed", "kinds": ["gpu_oom", "none"]}


def everywhere(lab):
    calls = (["runs"], ["show"], ["report"], ["report", "--html", "/dev/stdout"])
    return [unescape(lab.run(*args).out) for args in calls]


def member(home, job, edited=False, added="then", **fields):
    shelve(
        home,
        make_run(f"r{job}-{len(fields)}", **fields),
        label=Label(job, "fit", 1, {"lr": f"0.{job}"}, added, edited),
    )


def report():
    return night_text(find_night(Records(), None, lambda _: []), 50)


@pytest.mark.slow
def test_a_rescue_in_place_is_shown_with_its_fidelity(lab):
    shelve(lab.home, make_run(fidelity="equivalent", recoveries=[SLICED]))
    _, show, _, page = shown = everywhere(lab)
    assert all("equivalent" in text and "micro_batches 4 applied in place" in text for text in shown)
    said = "Rescued in place during training at step 12: micro_batches 4 (equivalent). Dropout drew"
    assert (said in show, said in page) == (True, True)


@pytest.mark.slow
def test_a_failure_behind_a_shell_is_not_called_finished(lab):
    run = make_run(kinds=["gpu_oom"], fidelity="exact", exit_code=0, reason="train.py died.")
    run.attempts[0].exit_code, run.attempts[0].phase = 0, "evaluation"
    shelve(lab.home, run)
    for text in everywhere(lab):
        assert ("Failed" in text, "during evaluation" in text, "code 0" in text) == (True, True, True)
        assert not re.search(r"Finished|\bexact\b(?!;)", text)
    assert json.loads(lab.run("runs", "--json").out)[0]["phase"] == "evaluation"


def test_mixed_settings_come_first_even_if_half_the_sweep_is_older_than_the_report(home):
    member(home, 1, began=3 * DAY, **HALVED)
    member(home, 2), member(home, 3)
    first, *_, head, one, _, _, event = report().splitlines()
    assert first == (
        "Sweep fit (jobs 1-3) has mixed settings, so its results are not comparable as they stand. "
        "Jobs 2-3 ran as typed, or with an exact rescue. Job 1 ran with batch_size 16 (changed)."
    )
    assert head.split() == ["JOB", "lr", "OUTCOME", "FIDELITY", "TOOK", "WITH"]
    assert re.split(r"  +", one.strip()) == [
        "1",
        "0.1",
        "Finished, changed",
        "changed",
        "20m",
        "batch_size 16",
    ]
    assert event.startswith("  Job 1: It is not the experiment")


@pytest.mark.parametrize(
    ("first", "second", "mixed"),
    [
        (HALVED, HALVED, False),
        ({}, {"settings": {"recompute": True}, "fidelity": "exact"}, False),
        ({}, {"recoveries": [SLICED], "fidelity": "equivalent"}, True),
        ({}, {"edited": True}, True),
        ({}, HALVED | {"kinds": ["gpu_oom"] * 2}, False),
        ({}, HALVED | {"added": "another queue's"}, False),
    ],
)
def test_what_counts_as_mixed(home, first, second, mixed):
    member(home, 1, **first), member(home, 2, **second)
    assert ("mixed settings" in report().splitlines()[0]) == mixed


def test_code_that_was_edited_within_a_sweep_is_named(home):
    member(home, 1, code={"/lab/net.py": 1, "/lab/1.yaml": 5}, began=2 * HOUR)
    member(home, 2, code={"/lab/net.py": 1, "/lab/2.yaml": 6})
    assert "edited" not in report()
    member(home, 3, code={"/lab/net.py": 2})
    said = "net.py had been edited since job 1 of its sweep ran it."
    assert ("mixed settings" in report(), f"Job 3: {said}" in report()) == (True, True)
    assert runs_text(Records().newest(9), {}).count(said) == 1


def test_a_retried_job_has_one_row_and_like_failures_one_note(home):
    member(home, 1, kinds=["other"], began=2 * HOUR), member(home, 1)
    member(home, 2, kinds=["other"]), member(home, 3, kinds=["other"])
    assert re.findall(r"^  (\d) +0.\d +(\w+)", report(), re.M) == [
        ("1", "Finished"),
        ("2", "Failed"),
        ("3", "Failed"),
    ]
    assert "Jobs 2-3: The script stopped with an error of its own. | a line about other" in report()


@pytest.mark.parametrize(
    ("events", "log", "position", "left"),
    [
        (
            [{"steps": 100, "total_steps": 400, "epochs": 1, "total_epochs": 4}],
            "Epoch 9/9",
            (2, 4, 100, 400),
            1800,
        ),
        (
            [{"steps": 300, "total_steps": 400}, {"topic": "resumed", "step": 200}],
            "",
            (None, None, 300, 400),
            600,
        ),
        ([{"steps": 70, "epochs": 2, "total_epochs": 3}], "", (3, 3, 70, None), 300),
        ([{"steps": 70}], "", (None, None, 70, None), None),
        ([{"steps": 70}], "epoch 1 of 8\nepoch 2 of 8 step 5/50\n", (2, 8, 70, None), 1800),
        ([], "iter 1/100\niter 50/100\n", (None, None, 50, 100), 600),
        ([], "  1%|  | 1/100 [00:06<\r 50%|# | 50/100 [05:00<", (None, None, 50, 100), 600),
        ([], "step 1/9\nstep 9/9\nstep 2/9\n", (None, None, 2, 9), None),
        ([], "Epoch 0:  45%| loss 0.5, 12ms/step", (0, None, None, None), None),
        ([{"steps": "many", "total_steps": 5}], "epoch 1.5", (None, None, None, None), None),
    ],
)
def test_progress_comes_from_the_hooks_or_else_from_the_output(home, events, log, position, left):
    run, now = make_run(kinds=[None], began=600), time.time()
    run.attempts[0].notes = [{"topic": "progress", "began": now - 600, "time": now} | each for each in events]
    (shelve(home, run) / "attempt-1.log").write_text(log)
    found = progress_of(run)
    assert (found.epoch, found.total_epochs, found.step, found.total_steps) == position
    assert found.ends == (left and pytest.approx(now + left, abs=240))
