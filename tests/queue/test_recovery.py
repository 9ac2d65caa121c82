import json
import os
import shutil
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path

import pytest

from launcher.batch.queue.entry import Entry, Order
from launcher.batch.queue.owner import Owner
from launcher.batch.queue.store import Store
from launcher.model.job import Job
from launcher.model.run import now
from launcher.results.history.labels import read_label
from launcher.run.options import Options
from launcher.units import Size
from tests.lab import PYTHON, ROOT, alive, eventually

# How each job fails at its first attempt, then the kinds of its attempts and its end.
WAYS = {
    "healthy": (["none"], "succeeded"),
    "oom": (["gpu_oom", "none"], "succeeded"),
    "cudnn": (["gpu_init", "none"], "succeeded"),
    "bug": (["other"], "failed"),
    "busy": (["gpu_busy", "none"], "succeeded"),
    "fault": (["gpu_fault", "none"], "succeeded"),
    "ram": (["host_oom", "none"], "succeeded"),
    "library": (["environment"], "failed"),
    "hopeless": (["gpu_oom", "gpu_oom"], "failed"),
    "hang": (["gpu_init", "none"], "succeeded"),
}
NIGHT = """
    number, way = sys.argv[1:3]
    started = time.monotonic()
    error = {
        "oom": OOM, "hopeless": OOM, "hang": CUDNN, "cudnn": CUDNN, "bug": "KeyError: 'loss'",
        "busy": "RuntimeError: CUDA error: all CUDA-capable devices are busy or unavailable",
        "fault": "RuntimeError: CUDA error: uncorrectable ECC error encountered",
        "ram": "MemoryError",
        "library": "ImportError: libcudnn.so.8: cannot open shared object file: No such file or directory",
    }.get(way) if ATTEMPT == 1 or way == "hopeless" else None
    announce("began-" + number)
    if int(number) <= 4:  # however slowly the workers start, every card gets a job
        await_file("began-4")
    time.sleep(1)
    with open("uses", "a") as uses:
        print(number, ATTEMPT, os.environ["CUDA_VISIBLE_DEVICES"], started, time.monotonic(), file=uses)
    if error and way == "hang":
        print(error)
        time.sleep(600)
    sys.exit(error)
"""


def add(store, order):
    return store.add_all([(Entry(0, order.command, str(order.job.folder)), order)])[0]


def order(lab, *argv):
    return Order(Job(tuple(map(str, argv)), lab.folder, lab.env), Options())


@pytest.mark.slow
def test_forty_jobs_on_four_cards_with_the_runner_killed_twice(lab, queue, store):
    lab.cards(*["4096"] * 4)
    lab.ladder("ladder: [{memory_fraction: 0.5}, {batch_size: 4}]\nhang_grace: 0.5s")
    ways, command = [*WAYS] * 4, lab.job(NIGHT)
    for number, way in enumerate(ways, 1):
        add(store, order(lab, *command, number, way, "--batch-size", 8))
    for ended in (6, 18):
        runner = lab.start("queue", "run")
        eventually(lambda: sum(entry.over for entry in store.entries()) >= ended, 300)  # noqa: B023
        os.killpg(runner.pid, signal.SIGKILL)
    runners = [lab.start("queue", "run") for _ in range(2)]
    assert [lab.finish(runner).code for runner in runners] == [1, 1]

    jobs, records = queue.jobs(), {record["id"]: record for record in lab.records()}
    outcomes = [([each["kind"] for each in records[job["run"]]["attempts"]], job["state"]) for job in jobs]
    assert (outcomes, len(records)) == ([WAYS[way] for way in ways], 40)
    assert [job["started"] for job in jobs] == sorted(job["started"] for job in jobs)
    uses = [line.split() for line in (lab.folder / "uses").read_text().splitlines()]
    assert Counter(int(use[0]) for use in uses) == {n: len(WAYS[way][0]) for n, way in enumerate(ways, 1)}
    for card in "0123":
        spans = sorted((float(start), float(end)) for _, _, used, start, end in uses if used == card)
        assert spans
        assert all(earlier[1] < later[0] for earlier, later in pairwise(spans))


@pytest.mark.slow
def test_the_next_runner_adopts_a_killed_runners_job(lab, queue):
    queue.add("announce('up'); await_file('go')")
    queue.add("pass")
    first = lab.start("queue", "run")
    lab.wait_for("up")
    first.kill()
    second = lab.start("queue", "run")
    assert b"Job 1 is already running" in second.stderr.readline()
    lab.write("go", "")
    assert (lab.finish(second).code, queue.states(), len(lab.records())) == (0, ["succeeded"] * 2, 2)


@pytest.mark.slow
def test_after_a_crash_a_job_is_interrupted_and_a_retry_goes_on_from_its_rung(lab, queue):
    body = """
        if int(option("--batch-size")) > 4:
            sys.exit(OOM)
        announce("up", os.getpid())
        await_file("go")
    """
    queue.add("pass")
    queue.add(body, args=["--batch-size", 8])
    queue.add("pass")
    runner = lab.start("queue", "run")
    job, worker = int(lab.wait_for("up")), queue.stored(2)["owner"]["pid"]
    runner.kill()
    os.kill(worker, signal.SIGKILL)
    eventually(lambda: not alive(job))
    result = queue("run")
    assert (result.code, queue.states()) == (1, ["succeeded", "interrupted", "succeeded"])
    assert "Job 2 was interrupted" in result.err
    lab.write("go", "")
    assert "to go on with run" in queue("retry", "--all").err
    assert (queue("run").code, len(lab.records())) == (0, 3)
    assert [each["settings"] for each in lab.records()[1]["attempts"]] == [{}, *[{"batch_size": 4}] * 2]


@pytest.mark.slow
def test_a_job_that_was_only_waiting_for_a_card_goes_back_into_the_queue(lab, queue):
    lab.cards("4096:4000")
    queue.add("pass")
    runner = lab.start("queue", "run")
    worker = queue.await_state(1, "waiting")["owner"]["pid"]
    runner.kill()
    os.kill(worker, signal.SIGKILL)
    eventually(lambda: queue.states() == ["queued"])
    lab.cards("4096")
    assert (queue("run").code, queue.states(), len(lab.records())) == (0, ["succeeded"], 1)


def test_a_recycled_process_id_is_not_taken_for_the_worker(lab, queue, store):
    bystander = lab.spawn(["sleep", "600"])
    owner = Owner.of(bystander.pid)
    earlier = replace(owner, started=owner.started - 1, after_boot=owner.after_boot - 1)
    clock_was_set = replace(owner, started=owner.started - 3600)
    for each in (earlier, clock_was_set):
        store.put(replace(add(store, order(lab, "true")), state="running", run="r", owner=each))
    assert queue.states() == ["interrupted", "running"]
    assert (queue("cancel", 2).code, bystander.poll()) == (0, None)


def test_a_job_of_another_machine_is_left_alone_until_it_falls_silent(lab, queue, store):
    record = lab.run("--", "true").record
    long_ago, path = "2020-01-01T00:00:00+00:00", lab.home / "runs" / record["id"] / "record.json"
    path.write_text(
        json.dumps(record | {"status": "running", "host": "far", "started": long_ago, "attempts": []})
    )
    far = replace(Owner.of(os.getpid()), host="far")
    entry = replace(add(store, order(lab, "true")), state="running", owner=far, run=record["id"])
    store.put(replace(entry, started=long_ago))
    assert (queue("run").code, queue.states()) == (0, ["running"])
    os.utime(path, (time.time() - 3600,) * 2)
    assert queue.states() == ["interrupted"]


@pytest.mark.parametrize("hard_links", [True, False])
def test_of_many_writers_exactly_one_changes_an_entry(lab, store, monkeypatch, hard_links):
    def refuse(*_):
        raise PermissionError

    if not hard_links:
        monkeypatch.setattr(os, "link", refuse)
    with ThreadPoolExecutor(8) as pool:
        entries = list(pool.map(lambda _: add(Store(), order(lab, "true")), range(8)))
        results = list(pool.map(lambda n: Store().put(replace(entries[0], reason=str(n))), range(8)))
    assert sorted(entry.id for entry in entries) == [*range(1, 9)]
    assert [result for result in results if result] == [store.get(entries[0].id)]


@pytest.mark.slow
def test_a_damaged_entry_costs_one_warning(lab, queue, store):
    entry = json.dumps({"format": 1, **asdict(add(store, order(lab, "true")))})
    damages = ["", "[]", entry[:40], entry.replace("queued", "odd"), entry.replace('["true"]', "[5]")]
    for text in [*damages, entry.replace('"format": 1', '"format": 3')]:
        (store.folder / str(add(store, order(lab, "true")).id) / "1.json").write_text(text)
    (store.folder / str(add(store, order(lab, "true")).id) / "order.json").write_text("{")
    result = queue("run")
    assert (result.err.count("warning:"), queue.states()) == (6, ["succeeded", "failed"])
    assert queue("clear", *range(2, 8)).code == 0
    assert queue("list").err == ""


def test_old_jobs_are_forgotten_with_their_environment(lab, queue, store):
    for ended in ("2020-01-01T00:00:00+00:00", now()):
        store.put(replace(add(store, order(lab, "false")), state="failed", ended=ended))
    queue.add("pass")
    assert sorted(path.name for path in store.folder.iterdir()) == ["2", "3"]


def test_the_first_format_is_still_read(lab, queue, store):
    shutil.copytree(ROOT / "tests" / "fixtures" / "queue-1" / "queue", store.folder)
    (job,) = queue.jobs()
    assert (job["state"], job["exit_code"], job["gpus"], job["host"]) == ("failed", 1, ["0"], "lab")
    assert store.order(1) == Order(
        Job(("python", "train.py"), Path("/data/cats"), {"PATH": "/usr/bin"}),
        Options(gpus=1, min_free=Size(share=0.5), report=Path("/data/cats/report.json")),
    )
    assert (queue("retry", 1).code, queue.states()) == (0, ["queued"])


@pytest.mark.slow
def test_a_night_stored_in_the_first_format_is_listed_as_it_was_and_runs(lab, queue, store):
    stored = ROOT / "tests" / "fixtures" / "queue-1-night"
    shutil.copytree(stored / "queue", store.folder)
    before = json.loads((stored / "listing.json").read_text())
    assert [{name: job[name] for name in before[0]} for job in queue.jobs()] == before
    for path in store.folder.glob("*/order.json"):
        path.write_text(path.read_text().replace("/data/cats", str(lab.folder)))
    lab.write("mended", "")
    assert queue("retry", 2).code == 0
    assert queue.add("assert os.path.exists('fourth')", "--after", 4) == 5
    assert (queue("run").code, queue.states()) == (0, ["succeeded"] * 2 + ["cancelled"] + ["succeeded"] * 2)


def test_the_second_format_is_still_read(lab, queue, store):
    shutil.copytree(ROOT / "tests" / "fixtures" / "queue-2", lab.home)
    fields = ("name", "state", "after", "priority", "sweep", "values")
    assert [[job[name] for name in fields] for job in queue.jobs()] == [
        ["train", "queued", [], 2, 1, {"lr": "0.1"}],
        ["eval", "queued", [1], 0, 2, {"lr": "0.1"}],
    ]
    assert store.order(1).job.argv == ("python", "train.py", "--lr", "0.1", "--lean")
    assert read_label("20261226-180000-a1b2c3") == store.get(1).label


@pytest.mark.slow
def test_killed_runners_and_workers_lose_no_job_and_repeat_none(lab):
    result = lab.finish(lab.spawn([PYTHON, ROOT / "scripts" / "soak-queue", "--kills", 6]))
    assert (result.code, "6 kills" in result.out) == (0, True), result.out + result.err
