import os
import socket
import time

import pytest

from launcher.results.history.prune import KEEP, prune_now_and_then
from tests.morning.records import DAY, make_run, shelve


def left(home):
    return {path.name for path in (home / "runs").iterdir()}


def aged(home, run_id, days, *files):
    folder = shelve(home, make_run(run_id, began=days * DAY))
    for name in ("attempt-1.log", *files):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("x")
    return folder


def test_prune_goes_by_age_and_count(lab):
    for days in (1, 40, 100, 200):
        aged(lab.home, f"d{days}", days)
    shelve(lab.home, make_run("long", began=300 * DAY, each=299.5 * DAY))
    assert "Removed 0 runs" in lab.run("prune").out
    assert "Would remove 3 runs" in lab.run("prune", "--older-than", "30d", "--dry-run").out
    assert len(left(lab.home)) == 5
    out = lab.run("prune", "--keep", 4).out
    assert "Spared 3 runs (d40, d1, long): at work within the last 90d (--older-than)." in out
    assert "Spared 1 run (d100): among the latest 4 (--keep)." in out
    assert left(lab.home) == {"long", "d1", "d40", "d100"}
    lab.run("prune", "--older-than", "30d")
    assert left(lab.home) == {"long", "d1"}


def test_an_age_needs_its_unit(lab):
    aged(lab.home, "r1", 1)
    result = lab.run("prune", "--older-than", 30)
    assert (result.code, "30d" in result.err, left(lab.home)) == (125, True, {"r1"})


def test_checkpoints_go_only_when_asked_for_and_are_named(lab):
    aged(lab.home, "copied", 9, "attempt-2-checkpoints/best.h5")
    aged(lab.home, "backed-up", 9, "keras-backup/latest.weights.h5")
    out = lab.run("prune", "--older-than", "1d").out
    assert left(lab.home) == {"copied", "backed-up"}
    assert "Kept copied, with attempt-2-checkpoints" in out
    assert (
        "Removed backed-up, with keras-backup" in lab.run("prune", "--older-than", "1d", "--checkpoints").out
    )
    assert left(lab.home) == set()


def test_live_runs_strangers_and_the_targets_of_links_stay(lab):
    shelve(lab.home, make_run("here", kinds=[None], host=socket.gethostname(), pid=os.getpid()))
    shelve(lab.home, make_run("elsewhere", kinds=[None]), written=60)
    shelve(lab.home, make_run("dead", kinds=[None], began=9 * DAY), written=8 * DAY)
    newer = aged(lab.home, "newer", 9) / "record.json"
    newer.write_text(newer.read_text().replace('"format": 1', '"format": 2'))
    (lab.home / "runs" / "notes").mkdir()
    outside = aged(lab.folder, "moved", 9)
    (lab.home / "runs" / "moved").symlink_to(outside)
    linking = aged(lab.home, "linking", 9, "inner/file")
    for link in ("data", "inner/data"):
        (linking / link).symlink_to(outside)
    result = lab.run("prune", "--older-than", 0, "--checkpoints")
    reasons = ["here): still running", "(newer): the record cannot be read", "(moved): reached by a link"]
    assert (result.code, [reason for reason in reasons if reason not in result.out]) == (0, [])
    assert left(lab.home) == {"here", "elsewhere", "newer", "notes", "moved"}
    assert {path.name for path in outside.iterdir()} == {"record.json", "attempt-1.log"}


def test_the_daily_pruning_is_conservative(home):
    for number in range(KEEP):
        aged(home, f"recent-{number}", 95 if number else 1)
    aged(home, "precious", 100, "attempt-2-checkpoints/best.h5")
    spared = left(home)
    aged(home, "old", 101)
    prune_now_and_then()
    assert left(home) == spared
    aged(home, "old", 101)
    prune_now_and_then()
    assert "old" in left(home)
    os.utime(home / "pruned", (time.time() - 2 * DAY,) * 2)
    prune_now_and_then()
    assert left(home) == spared


def test_the_daily_pruning_spares_young_runs_however_many(home):
    for number in range(KEEP + 5):
        aged(home, f"r{number}", 89)
    prune_now_and_then()
    assert len(left(home)) == KEEP + 5


@pytest.mark.parametrize("is_a_file", [False, True])
def test_the_daily_pruning_is_silent_about_a_broken_state_folder(home, capfd, is_a_file):
    if is_a_file:
        home.touch()
    prune_now_and_then()
    assert (capfd.readouterr(), home.is_dir()) == (("", ""), False)
