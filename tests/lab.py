"""A scratch machine for one test: its own folder, state and simulated cards."""

import json
import os
import re
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil
import pytest

from launcher import __version__
from launcher.record.document import from_json

ROOT = Path(__file__).parent.parent
JOBS = ROOT / "tests" / "jobs"
SAFE_TRAIN = str(Path(sys.executable).with_name("safe-train"))
PYTHON = sys.executable

OOM = (
    "tensorflow.python.framework.errors_impl.ResourceExhaustedError: OOM when allocating tensor with "
    "shape[7,7] and type float on /job:localhost/replica:0/task:0/device:GPU:0 by allocator GPU_0_bfc"
)
CUDNN = "E cuda_dnn.cc:329] Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR"
# TensorFlow's CPU with the GPU's allocator and a hard limit, so that it really runs out of memory.
BOUNDED_CPU = {
    "TF_CPU_ALLOCATOR_USE_BFC": "true",
    "TF_CPU_BFC_MEM_LIMIT_IN_MB": "200",
    "TF_ENABLE_ONEDNN_OPTS": "0",
}
_FOREIGN = (
    "CUDA_",
    "TF_",
    "XLA_",
    "SAFE_TRAIN_",
    "SLURM_",
    "SIMGPU_",
    "PYTHONUNBUFFERED",
    "NO_COLOR",
    "COLUMNS",
    "LINES",
)


def require(present, what):
    """A user may lack it. CI may not."""
    if not present:
        (pytest.fail if os.environ.get("SAFE_TRAIN_TEST_ALL") else pytest.skip)(f"needs {what}")


def python_of(environment):
    environment = os.environ.get(f"SAFE_TRAIN_TEST_{environment.upper()}", environment)
    python = ROOT / ".venvs" / environment / "bin" / "python"
    require(python.exists(), f"`scripts/environment {environment}`")
    return str(python)


def eventually(condition, seconds=60):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


@cache
def _simulator_library():
    require(sys.platform == "linux", "Linux, for the simulated cards")
    command = [ROOT / "tests" / "simgpu" / "simgpu", "--", "printenv", "LD_LIBRARY_PATH"]
    return subprocess.check_output(command, env={**os.environ, "SIMGPU_DIR": "unused"}, text=True).strip()


@cache
def _cuda_variables(environment):
    require(sys.platform == "linux", "Linux, for the simulated cards")
    names = ["LD_LIBRARY_PATH", "LD_PRELOAD", "TORCHCUDA_KERNELS", "TORCHCUDA_RUNTIME", "SIMGPU_CONTEXT_MIB"]
    command = [ROOT / "tests" / "torchcuda" / "torchcuda", "--", "printenv", *names]
    env = {**os.environ, "SIMGPU_DIR": "unused", "TORCHCUDA_PYTHON": python_of(environment)}
    return dict(zip(names, subprocess.check_output(command, env=env, text=True).splitlines(), strict=True))


@dataclass
class Result:
    code: int
    out: str
    err: str
    record: dict | None  # of the newest run

    @property
    def summary(self):
        """Its lines, with what differs from run to run replaced."""
        text = self.err.rpartition("safe-train: ")[2].replace(self.record["id"], "ID")
        text = re.sub(
            r"(?<=Finished in )[\d.ms ]+(?=[,.])", "TIME", re.sub(r"(?<= )/\S*/state/", "STATE/", text)
        )
        return [line.strip() for line in text.splitlines()]

    def each(self, field):
        return [attempt[field] for attempt in self.record["attempts"]]


class Lab:
    def __init__(self, root):
        self.root = root
        self.folder = root / "work"
        self.home = root / "state"
        self.folder.mkdir()
        self.env = {name: text for name, text in os.environ.items() if not name.startswith(_FOREIGN)}
        # Until a test asks for simulated cards, it keeps off any real ones.
        self.env |= {"SAFE_TRAIN_HOME": str(self.home), "CUDA_VISIBLE_DEVICES": "-1"}
        self._started = []

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def ladder(self, text):
        return self.write("safe-train.yaml", text)

    def job(self, body, name="train.py"):
        """Writes a script that may use the names in jobs/prelude.py, and returns its command."""
        prelude = (JOBS / "prelude.py").read_text(encoding="utf-8")
        self.write(name, f"{prelude}\nOOM, CUDNN = {OOM!r}, {CUDNN!r}\n{textwrap.dedent(body)}")
        return [PYTHON, name]

    def cards(self, *cards):
        """Sets or changes the cards. Each is TOTAL_MIB[:HELD_MIB[:LOAD[:STATE]]]."""
        folder = self.root / "cards"
        if not folder.exists():
            folder.mkdir()
            self.env |= {"SIMGPU_DIR": str(folder), "LD_LIBRARY_PATH": _simulator_library()}
            del self.env["CUDA_VISIBLE_DEVICES"]
        rows = [card.split(":") for card in cards]
        (folder / "draft").write_text(
            "".join(" ".join(r + ["", "0", "0", "ok"][len(r) :]) + "\n" for r in rows)
        )
        (folder / "draft").replace(folder / "cards")

    def cuda(self, *cards, environment="torch"):
        """Cards on which that environment's PyTorch computes real numbers. Returns its Python."""
        self.cards(*cards)
        self.env |= _cuda_variables(environment) | {"OMP_NUM_THREADS": "1"}
        return python_of(environment)

    def spawn(self, command, env=None, **popen):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        defaults = {**pipes, "cwd": self.folder, "start_new_session": True}
        process = subprocess.Popen([*map(str, command)], env=self.env | (env or {}), **defaults | popen)
        self.adopt(process.pid)
        return process

    def start(self, *args, **options):
        return self.spawn([SAFE_TRAIN, *args], **options)

    def finish(self, process, given=None):
        out, err = (data.decode(errors="replace") if data else "" for data in process.communicate(given, 400))
        assert "a bug in safe-train" not in err, err
        records = self.records()
        return Result(process.returncode, out, err, records[-1] if records else None)

    def run(self, *args, **options):
        return self.finish(self.start(*args, **options))

    def records(self):
        texts = [path.read_text() for path in self.home.glob("runs/*/record.json")]
        for text in texts:
            if json.loads(text)["version"] == __version__:  # not one that a test has made up
                from_json(text)
        return sorted(map(json.loads, texts), key=lambda record: record["started"])

    def wait_for(self, name):
        """The text of a file that a job writes with `announce`."""
        eventually((self.folder / name).exists)
        return (self.folder / name).read_text()

    def adopt(self, pid):
        """Has a process that this test started ended with the test."""
        with suppress(psutil.NoSuchProcess):
            self._started.append(psutil.Process(pid))

    def close(self):
        for process in self._started:
            with suppress(psutil.Error):
                for member in [*process.children(recursive=True), process]:
                    with suppress(psutil.Error):
                        member.kill()
