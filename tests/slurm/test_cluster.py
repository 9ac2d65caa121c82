"""Against a real Slurm."""

import json
import os
import re
import shlex

import pytest

from tests.lab import PYTHON, SAFE_TRAIN, eventually

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("slurm")]

RESUME = 'resume: {checkpoint: "*.state", args: [--resume, "{checkpoint}"]}\n'
NOTIFY = "notify: [{command: [sh, -c, 'echo news >> news']}]\n"
LADDER = "ladder: [{batch_size: 4}]\n"
# Fails at the typed batch. At the next it writes a checkpoint and runs on, unless it was given one.
LONG = """
    restart = os.environ.get("SLURM_RESTART_COUNT", "0")
    sys.stdout.write(f"start {restart} {sys.argv[1:]}\\n")
    if int(option("--batch-size")) > 4:
        sys.exit(OOM)
    if "--resume" not in sys.argv:
        signal.signal(signal.SIGTERM, lambda *_: (announce("told"), sys.exit(0)))
        announce("epoch-1.state", "weights")
        announce("up-" + restart)
        await_file("go")
"""
URGENT = ["--parsable", "--partition=urgent", "--gres=gpu:2", "--output=/dev/null", "--wrap=sleep 600"]
RESUMED = [{}, {"batch_size": 4}, {"batch_size": 4}]


def submit(lab, *args, **popen):
    result = lab.run("submit", *args, **popen)
    assert result.code == 0, result.err
    return result.out.strip()


def submit_long(lab, *options):
    job = submit(lab, *options, "--", *lab.job(LONG), "--batch-size", 8)
    lab.wait_for("up-0")
    return job


def ended(lab, slurm, job):
    eventually(lambda: slurm.field(job, "State") not in ("PENDING", "RUNNING", "COMPLETING"), 200)
    (record,) = [record for record in lab.records() if record["slurm_job"] == job]
    return record


def each(record, field):
    return [attempt[field] for attempt in record["attempts"]]


def output(lab, record):
    return (lab.home / "runs" / record["id"] / "output.log").read_text()


def test_a_submitted_job_is_on_record_at_once_and_is_rescued_on_its_allotted_card(lab, slurm):
    slurm.call("sbatch", "--gres=gpu:1", "--output=/dev/null", "--wrap=sleep 600", cwd=lab.folder)
    body = "print('on', os.environ['CUDA_VISIBLE_DEVICES']); sys.exit(OOM if ATTEMPT == 1 else 0)"
    asked = ["--partition", "main", "--time", "1h30m", "--mem", "0.25GiB", "--cpus", 2, "--sbatch=--hold"]
    job = submit(lab, *asked, "--", *lab.job(body), "--batch-size", 8, env={"CUDA_VISIBLE_DEVICES": "2"})
    facts = [slurm.field(job, name) for name in ("Name", "TimeLimit", "MinMemory", "NumCPUs")]
    assert facts == ["train.py", "1:30:00", "256M", "2"]
    (waiting,) = lab.records()
    assert (waiting["status"], waiting["slurm_job"], waiting["attempts"]) == ("running", job, [])
    assert "waiting" in lab.run("runs").out.lower()
    slurm.call("scontrol", "release", job)
    record = ended(lab, slurm, job)
    assert (record["id"], record["status"]) == (waiting["id"], "succeeded")
    assert (each(record, "kind"), each(record, "gpus")) == (["gpu_oom", "none"], [["1"], ["1"]])
    assert output(lab, record).count("on 1\n") == 2


@pytest.mark.parametrize("name", ["100%j 'a' \"b\" $(touch x)\n#SBATCH", "back\\slash%j"])
def test_words_and_paths_stay_text(lab, slurm, name):
    words = ["a\n#PBS -q nowhere", "b\r\n", "'; touch x; '", "$(touch x)`touch x`\\", "%j", "", "é", "\udcff"]
    lab.folder = lab.root / name
    lab.home = lab.folder / "state"
    lab.env["SAFE_TRAIN_HOME"] = str(lab.home)
    lab.write("launcher/__init__.py", "raise SystemExit('the wrong launcher')")
    command = lab.job("print(json.dumps([os.getcwd(), *sys.argv[1:]]))")
    job = submit(lab, "--gpus", 2, "--sbatch=--comment=a 'b' %j; $(c)", "--", *command, *words)
    record = ended(lab, slurm, job)
    assert json.dumps([str(lab.folder), *words]) in output(lab, record)
    assert (each(record, "gpus"), slurm.field(job, "Comment")) == ([["0", "1"]], "a 'b' %j; $(c)")
    assert not (lab.folder / "x").exists()


def test_a_requeued_job_keeps_its_rung_checkpoint_and_logs_and_is_announced_once(lab, slurm):
    lab.ladder(LADDER + RESUME + NOTIFY)
    job = submit_long(lab)
    slurm.call("scontrol", "requeue", job)
    record = ended(lab, slurm, job)
    assert (record["status"], each(record, "settings")) == ("succeeded", RESUMED)
    assert re.findall(r"start \d .*\]", output(lab, record)) == [
        "start 0 ['--batch-size', '8']",
        "start 0 ['--batch-size', '4']",
        "start 1 ['--batch-size', '4', '--resume', 'epoch-1.state']",
    ]
    assert all(map(os.path.exists, each(record, "log")))
    assert ((lab.folder / "told").exists(), (lab.folder / "news").read_text()) == (True, "news\n")


@pytest.mark.parametrize("partition", ["main", "unforgiving"])
def test_a_preempted_job_comes_back_and_a_cancelled_one_does_not(lab, slurm, partition):
    lab.ladder(LADDER)
    job = submit_long(lab, "--partition", partition)
    rival = slurm.call("sbatch", *URGENT, cwd=lab.folder)
    slurm.await_state(rival, "RUNNING")
    assert (lab.records()[0]["status"], lab.records()[0]["pid"]) == ("running", 0)
    slurm.call("scancel", rival)
    lab.wait_for("up-1")
    slurm.call("scancel", job)
    record = ended(lab, slurm, job)
    assert (slurm.field(job, "State"), slurm.field(job, "RestartCnt")) == ("CANCELLED", "1")
    assert (record["status"], record["reason"]) == ("interrupted", "The Slurm job was cancelled.")
    assert each(record, "settings") == RESUMED


def test_scancel_within_the_grace_of_a_preemption_does_not_requeue(lab, slurm):
    job = submit_long(lab, "--partition", "graceful")
    slurm.call("sbatch", *URGENT, cwd=lab.folder)
    eventually(lambda: slurm.field(job, "PreemptTime")[0].isdigit())
    slurm.call("scancel", job)
    assert ended(lab, slurm, job)["reason"] == "The Slurm job was cancelled."
    assert slurm.field(job, "RestartCnt") == "0"


def test_a_warning_signal_requeues_only_so_often(lab, slurm):
    lab.ladder(LADDER)
    job = submit_long(lab, "--requeues", 1)
    slurm.call("scancel", "--batch", "--signal=USR1", job)
    lab.wait_for("up-1")
    slurm.call("scancel", "--batch", "--signal=USR1", job)
    record = ended(lab, slurm, job)
    assert (each(record, "settings"), slurm.field(job, "RestartCnt")) == (RESUMED, "1")
    assert "--requeues" in record["advice"]


def test_at_the_time_limit_only_a_job_with_a_checkpoint_is_stopped_early_or_requeued(lab, slurm):
    lab.ladder(LADDER + RESUME)
    lab.write("none.yaml", LADDER + RESUME.replace("*.state", "*.never") + NOTIFY)
    lab.write("late.yaml", LADDER + RESUME.replace("*.state", "*.late"))
    saves_when_told = """
        signal.signal(signal.SIGTERM, lambda *_: (announce("only.late", "weights"), sys.exit(1)))
        announce(sys.argv[1])
        "--resume" in sys.argv or await_file("never")
    """
    cpu = ["--gpus", "none", "--time", 1]
    saving = submit_long(lab, "--time", 1)
    unsaved = submit(lab, *cpu, "--ladder", "none.yaml", "--", "sleep", 600)
    late = submit(lab, *cpu, "--ladder", "late.yaml", "--", *lab.job(saves_when_told, "late.py"), "late")

    record = ended(lab, slurm, saving)
    assert (record["status"], each(record, "settings")) == ("succeeded", RESUMED)
    assert "time limit is near" in output(lab, record)
    assert "DUE TO TIME LIMIT" not in output(lab, record)

    for job in (unsaved, late):  # they are past the moment of an early stop, so the rest need not be awaited
        slurm.call("scontrol", "update", f"JobId={job}", "EndTime=now+1", check=False)
    record = ended(lab, slurm, unsaved)
    assert (slurm.field(unsaved, "State"), slurm.field(unsaved, "RestartCnt")) == ("TIMEOUT", "0")
    assert (record["status"], "--time" in record["advice"]) == ("interrupted", True)
    assert (lab.folder / "news").read_text() == "news\n"

    record = ended(lab, slurm, late)
    assert (record["status"], "DUE TO TIME LIMIT" in output(lab, record)) == ("succeeded", True)


def test_a_plain_run_in_the_users_own_script_goes_on_after_a_requeue(lab, slurm):
    lab.ladder(LADDER + RESUME)
    command = shlex.join([SAFE_TRAIN, "--", *lab.job(LONG), "--batch-size", "8"])
    script = lab.write("own.sh", f"#!/bin/sh\nexport PORT=$$\n{command}\n")
    job = lab.finish(lab.spawn(["sbatch", "--parsable", "--requeue", "--gres=gpu:1", script])).out.strip()
    lab.wait_for("up-0")
    slurm.call("scontrol", "requeue", job)
    record = ended(lab, slurm, job)
    assert (record["status"], each(record, "settings")) == ("succeeded", RESUMED)


def test_a_refusal_by_slurm_or_on_the_node_is_reported(lab, slurm):
    refused = lab.run("submit", "--partition", "nowhere", "--", "true")
    assert (refused.code, "nvalid partition" in refused.err) == (125, True)
    assert not list(lab.home.glob("runs/*"))
    job = submit(lab, "--sbatch=--hold", "--", "true")
    lab.ladder("ladder: [")
    slurm.call("scontrol", "release", job)
    record = ended(lab, slurm, job)
    assert (record["status"], record["exit_code"], "safe-train.yaml" in record["reason"]) == (
        "failed",
        125,
        True,
    )


def test_the_queue_goes_to_slurm(lab, slurm):
    def states():
        return [job["state"] for job in json.loads(lab.run("queue", "list", "--json").out)]

    lab.job("""
        announce(os.environ["NAME"])
        sys.argv[1:] and await_file("never")
        sys.exit(int(os.environ["CODE"]))
    """)
    for name, code, more in [("a", 0, []), ("b", 3, []), ("c", 0, ["forever"])]:
        lab.run("queue", "add", "--", PYTHON, "train.py", *more, env={"NAME": name, "CODE": str(code)})
    assert lab.run("queue", "run", "--slurm", "--partition", "nowhere").code == 125
    assert states() == ["queued"] * 3
    assert lab.run("queue", "run", "--slurm", "--time", "5m").code == 0
    lab.wait_for("c")
    eventually(lambda: states() == ["succeeded", "failed", "submitted"])
    assert lab.run("queue", "cancel", 3).code == 0
    eventually(lambda: states() == ["succeeded", "failed", "cancelled"])
    assert "No job is queued" in lab.run("queue", "run", "--slurm").err
    assert (len(lab.records()), (lab.home / "queue" / "1" / "order.json").exists()) == (3, False)


def test_dependencies_become_slurms_own_and_outlast_a_failure(lab, slurm):
    def jobs():
        return json.loads(lab.run("queue", "list", "--json").out)

    lab.run("queue", "add", "--name", "fit", "--", *lab.job("await_file('go'); sys.exit(3)"))
    lab.run("queue", "add", "--after", "fit", "--priority", 5, "--", "mv", "model", "scored")
    assert lab.run("queue", "run", "--slurm").code == 0
    first, second = (job["slurm_job"] for job in jobs())
    assert (slurm.field(first, "Name"), slurm.field(second, "Dependency")) == (
        "fit",
        f"afterok:{first}(unfulfilled)",
    )
    lab.write("go", "")
    slurm.await_state(second, "CANCELLED")
    assert [(job["state"], bool(job["blocked"])) for job in jobs()] == [("failed", False), ("queued", True)]
    lab.run("queue", "retry", "fit", "--", "touch", "model")
    assert (lab.run("queue", "run", "--slurm").code, lab.run("queue", "wait").code) == (0, 0)
    assert (lab.folder / "scored").exists()
