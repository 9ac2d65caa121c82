import json
from contextlib import suppress

import pytest

from launcher.batch.queue.owner import Owner
from launcher.batch.queue.store import Store
from tests.lab import eventually


class Queue:
    def __init__(self, lab):
        self.lab = lab

    def add(self, body, *options, args=(), name=None, **popen):
        name = name or f"job{len(list(self.lab.folder.glob('job*.py'))) + 1}.py"
        result = self.lab.run("queue", "add", *options, "--", *self.lab.job(body, name), *args, **popen)
        assert result.code == 0, result.err
        return int(result.out)

    def __call__(self, *args, **popen):
        return self.lab.run("queue", *args, **popen)

    def jobs(self):
        return json.loads(self("list", "--json").out)

    def states(self):
        return [job["state"] for job in self.jobs()]

    def stored(self, number):
        """The entry on disk, which is cheaper to poll than the command."""
        revisions = (self.lab.home / "queue" / str(number)).glob("[0-9]*.json")
        return json.loads(max(revisions, key=lambda path: int(path.stem)).read_text())

    def record(self, number):
        return json.loads((self.lab.home / "runs" / self.stored(number)["run"] / "record.json").read_text())

    def output(self, number):
        path = self.lab.home / "runs" / str(self.stored(number)["run"]) / "output.log"
        return path.read_text() if path.exists() else ""

    def await_state(self, number, state):
        eventually(lambda: self.stored(number)["state"] == state)
        return self.stored(number)

    def adopt_workers(self):
        for path in self.lab.home.glob("queue/*/2.json"):
            entry = self.stored(path.parent.name)
            if entry["state"] in ("waiting", "running") and Owner(**entry["owner"]).is_alive():
                self.lab.adopt(entry["owner"]["pid"])


@pytest.fixture
def queue(lab):
    queue = Queue(lab)
    yield queue
    with suppress(ValueError):
        queue.adopt_workers()


@pytest.fixture
def store(lab, monkeypatch):
    monkeypatch.setenv("SAFE_TRAIN_HOME", str(lab.home))
    return Store()
