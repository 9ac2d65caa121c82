"""The hooks that every Python process gets: their reach, their bounds, and that they do no harm."""

import json
from pathlib import Path

import pytest

from launcher.model.traces import Traces
from launcher.record.document import read_stored
from tests.lab import PYTHON, ROOT, python_of

BATCH = ["--batch-size", 2]
DIES = "if ATTEMPT == 1: raise RuntimeError(OOM)"


@pytest.mark.parametrize("environment", ["main", "py36"])
def test_the_users_own_hooks_and_the_traceback_are_as_they_are_bare(lab, environment):
    lab.write("site/sitecustomize.py", "import sys; sys.marked = True")
    lab.env["PYTHONPATH"] = str(lab.folder / "site")
    _, script = lab.job("""
        import pickle, traceback
        def own(kind, error, frames):
            print("mine:", kind.__name__, sys.excepthook is own)
            sys.__excepthook__(kind, error, frames)
        sys.excepthook = own
        print(sys.marked, sys.path, pickle.loads(pickle.dumps(open)) is open, sorted(sys.flags))
        1 / 0
    """)
    command = [python_of(environment), script]
    bare, watched = lab.finish(lab.spawn(command)), lab.run("--", *command)
    assert (watched.code, watched.out) == (bare.code, bare.out)
    assert bare.err in watched.err
    [death] = [event for event in watched.each("notes")[0] if event["topic"] == "died"]
    assert (death["error"], Path(death["program"]).name) == ("ZeroDivisionError", script)


@pytest.mark.parametrize(
    "command",
    [
        ["env", "PYTHONPATH=src", PYTHON, "train.py"],
        ["sh", "-c", "export PYTHONPATH=src; python train.py"],
        [PYTHON, "driver.py"],
    ],
    ids=["env", "shell", "driver"],
)
def test_they_reach_a_job_that_sets_the_path_anew(lab, command):
    lab.env["PATH"] = f"{Path(PYTHON).parent}:{lab.env['PATH']}"
    lab.write("src/net.py", "")
    lab.job("import net; raise KeyError")
    lab.job(
        "subprocess.run([sys.executable, 'train.py'], env={**os.environ, 'PYTHONPATH': 'src'}, check=True)",
        "driver.py",
    )
    events = lab.run("--", *command).each("notes")[0]
    assert "KeyError" in [event["error"] for event in events if event["topic"] == "died"]


def test_a_job_out_of_reach_is_judged_by_its_output_and_that_is_said(lab):
    _, script = lab.job(DIES)
    result = lab.run("--", PYTHON, "-I", script, *BATCH)
    assert (result.each("kind"), result.each("watched")) == (["gpu_oom", "none"], [False, False])
    assert result.err.count("hooks did not load") == 1


def test_no_hooks_loads_nothing(lab):
    result = lab.run("--no-hooks", "--", *lab.job("print('safe_train_inside' in sys.modules)"))
    assert (result.out, result.each("watched")) == ("False\n", [None])


def test_a_death_in_our_code_is_run_again_without_it(lab):
    job = lab.job("""
        ours = sys.modules.get("safe_train_inside.observer.progress")
        if ours:
            ours.step("a fault")
        print("trained")
    """)
    result = lab.run("--", *job)
    assert (result.code, result.out, result.each("watched")) == (0, "trained\n", [True, None])
    assert result.record["fidelity"] == "exact"


def test_a_script_that_was_edited_between_attempts_is_changed(lab):
    lab.ladder("ladder: [{wait: 0.01s}]")
    lab.write("net.py", "RATE = 1")
    job = lab.job("""
        import net
        subprocess.run("echo RATE = 22 > net.py", shell=True)
        sys.exit(OOM if ATTEMPT == 1 else 0)
    """)
    result = lab.run("--", *job)
    assert result.record["fidelity"] == "changed"
    assert "net.py changed between the attempts" in result.err


def test_a_chosen_exit_after_a_caught_error_is_not_retried(lab):
    job = lab.job("""
        print(OOM)
        for epoch in range(5):
            print("epoch %d loss 0.5" % epoch)
        sys.exit("the accuracy is too low")
    """)
    assert lab.run("--", *job, *BATCH).each("kind") == ["other"]


def test_another_jobs_checkpoint_is_neither_copied_nor_resumed_from(lab):
    lab.ladder("resume: {checkpoint: 'runs/*/last.pt', args: [--resume, '{checkpoint}']}")
    job = lab.job("""
        if ATTEMPT == 1:
            os.makedirs("runs/ours")
            announce("runs/ours/last.pt")
            await_file("runs/theirs/last.pt")
            sys.exit(OOM)
        print(option("--resume"))
    """)
    process = lab.start("--", *job, *BATCH)
    lab.wait_for("runs/ours/last.pt")
    (lab.folder / "runs/ours/last.pt").write_text("ours")
    lab.write("runs/theirs/last.pt", "theirs")
    result = lab.finish(process)
    assert result.out == "runs/ours/last.pt\n"
    assert [path.read_text() for path in lab.home.rglob("*.pt")] == ["ours"]


@pytest.mark.slow
def test_notes_stay_bounded_and_a_late_checkpoint_is_still_named(lab):
    lab.ladder("resume: {checkpoint: '*.pt', args: ['{checkpoint}']}")
    job = lab.job("""
        if ATTEMPT == 1:
            for number in range(12000):
                open("%d.txt" % number, "w").close()
                os.remove("%d.txt" % number)
            announce("late.pt", "weights")
            sys.exit(OOM)
        traces = "{SAFE_TRAIN_HOME}/runs/{SAFE_TRAIN_RUN}/traces.json".format(**os.environ)
        print(sys.argv[-1], len(json.load(open(traces))["written"]) <= 5001)
    """)
    result = lab.run("--", *job, *BATCH)
    assert result.out == "late.pt True\n"
    assert len(json.dumps(result.record)) < 10_000


def test_the_stored_sample_of_traces_opens():
    traces = read_stored((ROOT / "tests/fixtures/traces-1.json").read_bytes(), Traces, 1, "traces")
    assert traces.written_by(2) == ["/lab/out/rows.csv"]
    assert traces.has_written("/lab/out/ckpt-7.index")
    assert not traces.has_written("/lab/other/ckpt-7.index")


def test_a_job_that_dies_of_our_resume_is_run_from_its_start(lab):
    job = lab.job("""
        from safe_train_inside import events, protocol
        if ATTEMPT == 1:
            sys.exit(OOM)
        if protocol.read_job_config(os.environ[protocol.VARIABLE]).backup:
            events.send(protocol.Resumed(step=5, fidelity="unverified"))
            raise KeyError("optimiser")
    """)
    result = lab.run("--", *job, *BATCH)
    assert result.each("kind") == ["gpu_oom", "other", "none"]
    assert "run again from its start" in result.err
