import json
import re
from datetime import datetime

import pytest

from launcher.errors import UserError
from launcher.results.history.night import parse_since
from launcher.results.history.records import Records
from tests.lab import OOM, SAFE_TRAIN, eventually
from tests.morning.records import DAY, HOSTILE, HOUR, SLICED, make_run, shelve

pytestmark = pytest.mark.slow


def listed(lab, *args):
    return json.loads(lab.run("runs", "--json", *args).out)


def reported(lab, *args):
    return [run["id"] for run in json.loads(lab.run("report", "--json", *args).out)["runs"]]


def said(lab, *args):
    """For a state folder whose records the lab itself could not read."""
    process = lab.start(*args)
    out, err = process.communicate()
    return process.returncode, out.decode(), err.decode()


def test_a_real_rescue_is_listed_shown_and_reported(lab):
    lab.cards("8192")
    job = lab.job("sys.exit(OOM if ATTEMPT == 1 else 0)")
    record = lab.run("--", *job, "--batch-size", 64).record
    assert re.search(
        rf"{record['id']} .* Finished, changed .* 2 +train.py --batch-size 64", lab.run("runs").out
    )
    assert json.loads(lab.run("show", record["id"][-6:], "--json").out) == record
    shown = lab.run("show").out
    for fact in ("on GPU 0", f"| {OOM}", "Changed: batch_size 64 -> 32", "effective batch was NOT kept"):
        assert fact in shown
    report = lab.run("report").out
    for fact in ("The run finished", "lost in 1 failed attempt", "Finished with batch_size 32."):
        assert fact in report


def test_a_killed_launchers_run_is_interrupted_and_one_without_a_card_is_waiting(lab):
    lab.cards("8192")
    first = lab.start("--", *lab.job("announce('pid', os.getpid()); await_file('never')"))
    lab.adopt(int(lab.wait_for("pid")))
    second = lab.start("--", "true")
    eventually(lambda: len(lab.records()) == 2)
    assert [run["outcome"] for run in listed(lab)] == ["waiting", "running"]
    for process in (second, first):
        process.kill()
        process.wait()
    assert [run["outcome"] for run in listed(lab)] == ["interrupted", "interrupted"]
    assert json.loads(lab.run("show", "--json").out)["status"] == "interrupted"
    assert "launcher was killed" in lab.run("report").out


def test_runs_are_ordered_by_their_start_whatever_their_id_or_end(lab):
    shelve(lab.home, make_run("c", began=9 * HOUR, each=8.9 * HOUR))
    shelve(lab.home, make_run("a", began=2 * HOUR))
    shelve(lab.home, make_run("d", began=20 * HOUR))
    shelve(lab.home, make_run("b", began=3 * HOUR))
    assert [run["id"] for run in listed(lab)] == ["a", "b", "c", "d"]
    assert [run["id"] for run in listed(lab, "-n", 1)] == ["a"]
    assert "run a\n" in lab.run("show").out


def test_a_run_is_found_by_a_unique_part_of_its_id(lab):
    for run_id in ("abc", "abcd", "xyz"):
        shelve(lab.home, make_run(run_id))
    assert [json.loads(lab.run("show", part, "--json").out)["id"] for part in ("abc", "y")] == ["abc", "xyz"]
    for part, hint in [("b", "2 runs: abcd, abc"), ("../runs/abc", "safe-train runs")]:
        result = lab.run("show", part)
        assert (result.code, hint in result.err) == (125, True)


def test_no_runs_yet(lab):
    assert listed(lab) == reported(lab) == []
    result = lab.run("logs")
    assert (result.code, "No runs are on record" in result.err) == (125, True)
    assert not lab.home.exists()


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"settings": {"memory_fraction": 0.8, "env": {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}}}, "rescued"),
        ({"settings": {"num_workers": 1}}, "rescued"),
        ({"settings": {"batch_size": 8, "accumulation": 4}}, "rescued"),
        ({"settings": {"batch_size": 8}, "effective_batch_kept": False}, "changed"),
        ({"settings": {"input_scale": 0.5}}, "changed"),
        ({"settings": {"precision": "bf16"}}, "changed"),
        ({"settings": {"args": ["--lean"]}}, "changed"),
        ({"settings": {"env": {"LAYERS": "2"}}}, "changed"),
        ({"settings": {"input_scale": 0.5}, "kinds": ["none"]}, "changed"),
        ({"kinds": ["gpu_oom"], "status": "running"}, "waiting"),
    ],
)
def test_outcomes(home, fields, outcome):
    shelve(home, make_run(**{"kinds": ["gpu_oom", "none"]} | fields))
    assert Records().summary("r1").outcome == outcome


@pytest.mark.parametrize(
    ("fields", "outcome", "fidelity"),
    [
        ({"fidelity": "exact"}, "finished", "exact"),
        ({"fidelity": "changed"}, "changed", "changed"),
        ({"fidelity": "unverified", "settings": {"input_scale": 0.5}}, "rescued", "unverified"),
        ({"fidelity": "exact", "settings": {"micro_batches": 4}}, "rescued", "exact"),
        ({"fidelity": "equivalent", "recoveries": [SLICED]}, "rescued", "equivalent"),
        ({}, "finished", "exact"),
        ({"settings": {"micro_batches": 4}}, "rescued", "unverified"),
        ({"effective_batch_kept": False}, "changed", "changed"),
    ],
)
def test_the_records_fidelity_decides_and_an_older_record_goes_by_its_settings(
    home, fields, outcome, fidelity
):
    shelve(home, make_run(**fields))
    brief = Records().summary("r1")
    assert (brief.outcome, brief.fidelity) == (outcome, fidelity)
    assert brief.experiment_changed == (fidelity == "changed")


def test_the_report_covers_all_that_ended_in_the_night_or_has_yet_to(lab):
    shelve(lab.home, make_run("long", began=5 * DAY, each=5 * DAY - HOUR))
    shelve(lab.home, make_run("old", began=2 * DAY))
    shelve(lab.home, make_run("copied", began=9 * DAY), written=0)
    shelve(lab.home, make_run("dead", kinds=[None], began=8 * DAY), written=7 * DAY)
    shelve(lab.home, make_run("going", kinds=[None], began=4 * DAY))
    shelve(lab.home, make_run("new", began=9 * HOUR))
    assert reported(lab) == ["long", "going", "new"]
    assert reported(lab, "--since", "3d") == ["long", "going", "old", "new"]
    assert reported(lab, "--since", "2h") == ["long", "going"]


def test_after_a_weekend_the_report_goes_back_to_the_last_night_of_work(lab):
    for run_id, days in [("thursday", 4), ("friday", 2.6), ("saturday", 2.2)]:
        shelve(lab.home, make_run(run_id, began=days * DAY))
    assert reported(lab) == ["friday", "saturday"]
    assert "Nothing ran in the last 24 hours" in lab.run("report").out


def test_the_report_counts_every_run_and_describes_the_most_urgent(lab):
    shelve(lab.home, make_run("fine"))
    shelve(lab.home, make_run("saved", kinds=["gpu_init", "none"]))
    shelve(lab.home, make_run("big", kinds=["gpu_oom", "gpu_oom"], advice="A larger card."))
    out = lab.run("report", "--limit", 2).out
    assert out.startswith("2 of 3 runs finished.")
    assert "30m lost in 3 failed attempts." in out
    assert re.findall(r"^(\w+): (\w+).py", out, re.MULTILINE) == [("Failed", "big"), ("Rescued", "saved")]
    for fact in ("| a line about gpu_oom", "What to do: A larger card.", "And 1 more"):
        assert fact in out


def test_jobs_that_the_queue_never_started_are_not_passed_over(lab):
    gone = lab.folder / "gone"
    gone.mkdir()
    lab.run("queue", "add", "--", "true")
    lab.run("queue", "add", "--", "echo", "homeless", cwd=gone)
    gone.rmdir()
    lab.run("queue", "run")
    lab.run("queue", "add", "--", "echo", "<late>")
    for args, late in [([], "<late>"), (["--html", "/dev/stdout"], "&lt;late&gt;")]:
        out = lab.run("report", *args).out
        for fact in ("1 of 3 runs finished", "cannot be entered", "queue retry 2", late, "Job 3 is still in"):
            assert fact in out


def test_one_command_in_several_folders_is_told_apart(lab):
    for name in ("mice", "rats"):
        shelve(lab.home, make_run(name, command=["/opt/bin/python3", "train.py"], folder=f"/lab/{name}"))
    assert re.findall(r"  train.py \(in (\w+)\)", lab.run("runs").out) == ["rats", "mice"]


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("90m", "03-10 07:30"),
        ("18:00", "03-09 18:00"),
        ("8:15", "03-10 08:15"),
        ("2026-03-01", "03-01 00:00"),
    ],
)
def test_since(text, start):
    assert parse_since(text, datetime(2026, 3, 10, 9)) == datetime.fromisoformat(f"2026-{start}").timestamp()


@pytest.mark.parametrize("text", ["", "soon", "25:00", "-3h", "2026-13-01", "2027-01-01"])
def test_since_refuses(text):
    with pytest.raises(UserError, match="--since"):
        parse_since(text, datetime(2026, 3, 10, 9))


@pytest.mark.parametrize(
    "damage",
    [
        ('"attempts": [', '"attempts": '),
        ('"status": "succeeded"', '"status": "odd"'),
        ('"command": ["python", "bad.py"]', '"command": [5]'),
        ('"started": "', '"started": "x'),
        ('"settings": {}', '"settings": {"env": 5}'),
        ("]]", ""),
        ("{", "[" * 5000),
    ],
)
def test_a_damaged_record_is_passed_over(home, damage):
    shelve(home, make_run("good"))
    record = shelve(home, make_run("bad")) / "record.json"
    record.write_text(record.read_text().replace(*damage))
    records = Records()
    assert [brief.id for brief in records.newest(9)] == [brief.id for brief in records.since(0)] == ["good"]
    assert records.unreadable == {"bad": "it is damaged"}
    assert records.run("bad") is None


def test_unreadable_records_cost_one_warning(lab):
    shelve(lab.home, make_run("good"))
    for run_id, damage in [("newer", ('"format": 1', '"format": 2')), ("deep", ("[0, 100]", '[0, "x"]'))]:
        record = shelve(lab.home, make_run(run_id)) / "record.json"
        record.write_text(record.read_text().replace(*damage))
    (shelve(lab.home, make_run("empty")) / "record.json").write_text("")
    (lab.home / "runs" / "stray-file").touch()
    for args in (["runs"], ["report"], ["report", "--html", "/dev/stdout"]):
        code, out, err = said(lab, *args)
        assert (code, "good.py" in out, err.count("warning"), "newer safe-train" in err) == (0, True, 1, True)
    code, _, err = said(lab, "show", "deep")
    assert (code, "it is damaged" in err) == (125, True)


def test_text_cannot_steer_the_terminal_or_pass_for_a_line_of_ours(lab):
    text = f"{HOSTILE}\nFinished: forged"
    run = make_run(kinds=["other"], command=["train", text], folder=text, advice=text, remarks=[text])
    run.attempts[0].evidence = run.attempts[0].changes = [text]
    shelve(lab.home, run)
    out = lab.finish(lab.spawn(["sh", "-c", '"$0" runs && "$0" show && "$0" report', SAFE_TRAIN]))
    assert out.code == 0
    assert r"\x1b[2J" in out.out
    assert not re.search("[\x1b\x07\u202e]|\nFinished", out.out)
