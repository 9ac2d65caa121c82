import json
import textwrap

import pytest

from tests.lab import PYTHON, eventually

# The driver's own calls, which cost less than importing a framework.
CUDA = """
import ctypes
cuda = ctypes.CDLL("libcuda.so.1")

def use(ordinal=0, mib=0):
    assert cuda.cudaSetDevice(ordinal) == 0
    if mib and cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(mib << 20)):
        sys.exit(OOM)

def stay(name="job"):
    announce(name + ".up", os.getenv("CUDA_VISIBLE_DEVICES"))
    await_file(name + ".go")
"""


class Machine:
    def __init__(self, lab):
        self.lab = lab

    def job(self, body, name="train.py"):
        return self.lab.job(CUDA + "\n" + textwrap.dedent(body), name)

    def start(self, name, *args, **popen):
        with open(self.lab.root / f"{name}.err", "w") as err:
            return self.lab.start(*args, stderr=err, **popen)

    def hold(self, name, *options, body="", **popen):
        """Starts a job that stays until it is let go. Returns once it has its cards, or waits for them."""
        self.job(f"{body}\nstay({name!r})", f"{name}.py")
        process = self.start(name, *options, "--", PYTHON, f"{name}.py", **popen)
        eventually(lambda: "Waiting" in self.said(name) or self.is_up(name))
        return process

    def is_up(self, name):
        return (self.lab.folder / f"{name}.up").exists()

    def card_of(self, name):
        return self.lab.wait_for(f"{name}.up")

    def let_go(self, name, process=None):
        self.lab.write(f"{name}.go", "")
        return process and self.lab.finish(process)

    def said(self, name):
        return (self.lab.root / f"{name}.err").read_text()

    def hear(self, name, text):
        eventually(lambda: text in self.said(name))

    def listing(self):
        return json.loads(self.lab.run("gpus", "--json").out)

    def names(self, field="jobs"):
        return [[job["name"] for job in card[field]] for card in self.listing()]


@pytest.fixture
def machine(lab):
    return Machine(lab)
