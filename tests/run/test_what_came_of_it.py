"""Deaths and caught errors behind an exit code of 0, and restarts on files that have changed."""

import os
from pathlib import Path

import pytest

from tests.lab import PYTHON

pytestmark = pytest.mark.slow

TRAIN = """
    def fit(batch):
        if batch > 8:
            raise RuntimeError(OOM)

    if __name__ == "__main__":
        what = sys.argv[-1]
        assert what != "bug"
        if what == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if what == "probes":
            import multiprocessing
            probe = multiprocessing.Process(target=fit, args=[64])
            probe.start(), probe.join()
        fit(int(what) if what.isdigit() else 1)
        open("model.pt", "w").close()
"""
COMMANDS = {
    "python train.py bug | tee log": ("failed", "exact"),
    "python train.py killed | tee log": ("failed", "exact"),
    "python train.py bug || true; python train.py 8": ("failed", "exact"),
    "for width in 32 8; do python train.py --width $width; done": ("failed", "exact"),
    "python train.py 32 || python train.py 8": ("succeeded", "unverified"),
    "python train.py --batch-size 32; python train.py --batch-size 8": ("succeeded", "unverified"),
    "python train.py probes": ("succeeded", "unverified"),
    "python -c 'import apex'; python train.py 8": ("succeeded", "exact"),
}


@pytest.fixture(autouse=True)
def python_on_the_path(lab):
    lab.env["PATH"] = f"{Path(PYTHON).parent}:{lab.env['PATH']}"


@pytest.mark.parametrize(("command", "outcome"), COMMANDS.items(), ids=COMMANDS)
def test_a_death_is_judged_by_what_came_of_it(lab, command, outcome):
    lab.job(TRAIN)
    result = lab.run("--", "sh", "-c", command)
    assert (result.record["status"], result.record["fidelity"]) == outcome, result.err
    assert (result.code, len(result.record["attempts"])) == (0, 1)


RAISED = "send('Raised', place='/lab/train.py, line 7', handler='h', message=OOM, {})"


@pytest.mark.parametrize(
    "body",
    [
        RAISED.format("count=4, step=3") + "; send('Progress', steps=4)",
        RAISED.format("step=1") + "; " + RAISED.format("count=4, step=4") + "; send('Progress', steps=4)",
        RAISED.format("count=4, step=4, expected=True, phase='evaluation'") + "; send('Progress', steps=4)",
    ],
    ids=["skips", "skips-the-last-too", "evaluates-in-pieces"],
)
def test_a_handled_lack_of_memory_is_counted_and_unverified(lab, body):
    result = lab.run("--", *lab.job(body), "--batch-size", 8)
    assert (result.each("kind"), result.record["fidelity"]) == (["none"], "unverified")
    assert (
        "The script ran out of memory 4 times, at train.py, line 7, and went on by itself." in result.summary
    )


@pytest.mark.parametrize("then", ["", " or exec('raise RuntimeError(OOM)')"], ids=["exits", "dies"])
def test_a_handler_that_swallowed_the_training_is_passed_by_in_the_next_attempt(lab, then):
    swallows = f"job_config().failed_handlers == ['h'] or {RAISED.format('expected=True')}"
    result = lab.run("--", *lab.job(f"send('Offer', remedy='recompute'); {swallows}{then}"))
    assert (result.each("kind"), result.each("settings")) == (["gpu_oom", "none"], [{}, {}])
    assert result.record["fidelity"] == "exact"


@pytest.mark.parametrize(
    ("last_line", "kinds", "fidelity"),
    [
        ("threading.Thread(target=fit).start()", ["gpu_oom", "none"], "changed"),
        ("logged(fit)", ["gpu_oom", "none"], "changed"),
        ("logged(fit); print('epoch 1 loss 0.5')", ["none"], "unverified"),
    ],
)
def test_where_no_adapter_can_report_the_output_tells(lab, last_line, kinds, fidelity):
    job = lab.job(f"""
        import logging, threading
        def fit():
            if option("--batch-size") == "2":
                raise RuntimeError(OOM)
        def logged(work):
            try:
                work()
            except Exception:
                logging.exception("it failed")
        {last_line}
    """)
    result = lab.run("--", *job, "--batch-size", 2)
    assert (result.each("kind"), result.record["fidelity"]) == (kinds, fidelity)


OLD = ["out/model.pt", "backup-1.tar", "backup-2.tar", "data/1.txt", "data/2.txt"]
RESTARTS = {
    "rm -rf out.old; mv out out.old; mkdir out": (OLD, "model.pt had been moved or deleted"),
    "rm $(ls backup-* | head -1)": (OLD[:1] + OLD[2:], "backup-1.tar had been moved or deleted"),
    "mkdir -p val; mv data/$(ls data | head -1) val": (OLD, "1.txt had been moved or deleted"),
    "cat state.bin; echo 1 > state.bin": (OLD, "The job read state.bin as an earlier attempt had left it"),
    "echo 1 >> rows.csv; cat rows.csv": (OLD, "The job read rows.csv"),
    "test -e done || : > done": (OLD, "an earlier attempt had left done"),
    "test -e fold-1 || echo 0.9 > fold-1": (OLD, "an earlier attempt had left fold-1"),
    "grep -qs done 1.log || echo done > 1.log": (OLD, "The job read 1.log"),
    "echo 1 > last.pt; cat last.pt; echo 1 >> rows.csv; touch train.log": (OLD, ""),
}


@pytest.mark.parametrize(
    ("commands", "kept", "said"), [(c, *rest) for c, rest in RESTARTS.items()], ids=RESTARTS
)
def test_a_restart_loses_no_older_file_and_is_exact_only_from_the_same_place(lab, commands, kept, said):
    lab.ladder("ladder: [{wait: 0.01s}]")
    for name in OLD:
        os.utime(lab.write(name, f"old {name}"), (1e9, 1e9))
    lab.job("sys.exit(OOM if ATTEMPT == 1 else 0)")
    result = lab.run("--", "sh", "-c", f"{commands}; python train.py")
    texts = {path.read_bytes() for path in lab.root.rglob("*") if path.is_file()}
    assert [name for name in OLD if f"old {name}".encode() in texts] == kept
    assert (result.each("kind"), result.record["fidelity"]) == (
        ["gpu_oom", "none"],
        "unverified" if said else "exact",
    )
    assert said in " ".join(result.summary)


LEFTOVERS = {
    "os.path.exists('fold-1.pt') or save('fold-1.pt')": "unverified",
    "os.path.exists('done.log') and open('done.log').read() or save('done.log')": "unverified",
    "save('fold-1.pt'); save('done.log')": "exact",
    "save('model-%d.pt' % time.time_ns())": "exact",
}


@pytest.mark.parametrize(("work", "fidelity"), LEFTOVERS.items(), ids=LEFTOVERS)
def test_a_restart_that_may_have_skipped_finished_work_is_not_exact(lab, work, fidelity):
    lab.ladder("ladder: [{wait: 0.01s}]")
    job = lab.job(f"""
        save = lambda name: open(name, "w").write("0.9")
        {work}
        sys.exit(OOM if ATTEMPT == 1 else 0)
    """)
    result = lab.run("--", *job)
    assert (result.each("kind"), result.record["fidelity"]) == (["gpu_oom", "none"], fidelity)


def test_the_job_after_a_crash_behind_tee_does_not_start(lab):
    lab.job(TRAIN)
    lab.run("queue", "add", "--", "sh", "-c", "python train.py bug | tee log")
    lab.run("queue", "add", "--after", 1, "--", "touch", "evaluated")
    assert (lab.run("queue", "run").code, (lab.folder / "evaluated").exists()) == (1, False)


@pytest.mark.parametrize(("before", "kind"), [(RAISED.format("step=0"), "gpu_oom"), ("pass", "environment")])
def test_cudnn_finds_no_engine_for_lack_of_memory_only_after_a_refusal(lab, before, kind):
    job = lab.job(f"{before}; raise RuntimeError('GET was unable to find an engine to execute this')")
    assert lab.run("--max-attempts", 1, "--", *job).each("kind") == [kind]


def test_a_cap_on_pinned_memory_is_not_met_with_a_smaller_batch(lab):
    job = lab.job("raise RuntimeError('cudaHostAlloc failed: out of memory')")
    result = lab.run("--", *job, "--batch-size", 8)
    assert (result.each("kind"), "`pin_memory` off" in result.record["advice"]) == (["host_oom"], True)


WORKER = """
    oom, bug = ("ResourceExhaustedError", OOM), ("ValueError", "no")
    steps = 0
    for number, trial in enumerate(eval(sys.argv[ATTEMPT]), 1):
        if trial is oom:
            send("Raised", place="/lab/model.py, line 7", handler="h", message=OOM, step=steps)
        steps += not trial
        send("Progress", steps=steps)
        send("Trained", number=number, **dict(zip(["error", "message"], trial)))
"""


@pytest.mark.parametrize(
    ("attempts", "status", "said"),
    [
        (["(), oom, ()"], "succeeded", "1 of 3 trainings died (number 2). ResourceExhaustedError: "),
        (["(), bug, ()"], "succeeded", "1 of 3 trainings died (number 2). ValueError: no."),
        (["(), (), oom"], "failed", "1 of 3 trainings died (number 3). ResourceExhaustedError: "),
        (["oom, oom", "(), ()"], "succeeded", "2 of 2 trainings died in attempt 1"),
        (["[oom]", "(), ()"], "succeeded", "1 of 1 training died in attempt 1"),
        (["oom, oom", "[]"], "failed", "trained nothing after the restart. 2 of 2 trainings died"),
    ],
)
def test_a_worker_that_has_lost_a_trial_is_never_exact(lab, attempts, status, said):
    lab.ladder("ladder: [{wait: 0.01s}]")
    result = lab.run("--", *lab.job(WORKER), *attempts)
    assert (result.record["status"], result.record["fidelity"]) == (status, "unverified")
    assert len(result.record["attempts"]) == len(attempts)
    assert said in " ".join(result.summary)


@pytest.mark.parametrize(("again", "status"), [("[()]", "succeeded"), ("[]", "failed")])
def test_a_swallowed_training_must_be_done_again(lab, again, status):
    lab.ladder("ladder: [{wait: 0.01s}]")
    result = lab.run("--", *lab.job(WORKER), "[oom]", again)
    assert (result.each("kind"), result.record["status"]) == (["gpu_oom", "none"], status)
    assert status == "failed" or result.record["fidelity"] == "exact"


def test_a_small_request_is_not_rounded_to_nothing(lab):
    error = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 512.00 KiB."
    result = lab.run("--max-attempts", 1, "--", *lab.job(f"sys.exit({error!r})"))
    assert "it asked for 512 KiB" in result.err
