"""Discovery never holds up or breaks a job, whatever its files hold."""

import ast
import os
import random

import pytest

from launcher.discovery.plan import make_plan
from launcher.discovery.source.project import MOST_FILES
from launcher.ladder.load import load_ladder
from launcher.model.job import Job, Launch
from tests.knobs.scripts import plan_of


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("print 'Python 2'", "line 1"),
        ("x = " + "(" * 500 + ")" * 500, "line 1"),
        ("#" * 2**20 + "\n", "larger than"),
    ],
    ids=["syntax", "nesting", "size"],
)
def test_an_unreadable_script_costs_a_warning(lab, source, cause):
    plan = plan_of(lab, source, "python", "train.py", "--batch-size", "8")
    assert plan.knobs["batch_size"].start == 8
    assert plan.warnings[0].startswith("train.py was not searched for knobs")
    assert cause in plan.warnings[0]


def test_an_unreadable_config_costs_a_warning(lab):
    plan = plan_of(lab, {"train.py": "", "a.yaml": "a: [1"}, "python", "train.py", "a.yaml")
    assert "a.yaml" in plan.warnings[0]


def test_a_search_that_goes_too_deep_leaves_the_typed_flag(lab):
    source = "batch_size = 1" + " * x" * 1500 + "\nfit(batch_size=batch_size)"
    plan = plan_of(lab, source, "python", "train.py", "--batch-size", "8")
    assert (plan.knobs["batch_size"].start, len(plan.warnings)) == (8, 1)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs FIFOs")
@pytest.mark.parametrize(
    "command", ["python pipe.py", "python train.py a.yaml @a.yaml", "sh pipe.py", "./pipe.py"]
)
def test_a_fifo_is_never_opened(lab, command):
    for name in ("pipe.py", "a.yaml"):
        os.mkfifo(lab.folder / name)
    assert not plan_of(lab, "import pipe\nopen('a.yaml')", *command.split()).knobs


def test_imports_are_followed_only_so_far(lab):
    files = {f"m{n}.py": f"import m{n + 1}, m0" for n in range(MOST_FILES + 20)}
    assert len(plan_of(lab, files, "python", "m0.py").sources) == MOST_FILES


STATEMENTS = """
{n} = {v}
{n}, {n} = {v}, {v}
cfg.{n} = {v}
cfg = {{"{n}": {v}, **cfg}}
def f({n}={v}, *a, **k): return {v}
class C(C): {n}: int = {v}
f({v}, {n}={v})
C(*a, **cfg).fit({v}, {v}, {v})
DataLoader({v}, {v})
if {v}: {n} = {v}
p = p.add_parser({v}); p.add_subparsers()
p.add_argument("--{n}", default={v}, nargs={v}, dest={v})
DEFINE_list({v}, {v})
hydra.main({v}, config_name={v})
click.option("--{n}", {v}, default={v})
open(join({v}, "a.yaml"), {v})
"""
NAMES = ["batch_size", "val_bs", "img_size", "accum_steps", "gpus", "n"]
VALUES = """8 -1 0 2**99 1e999 None "" "é" "a.yaml" (8,) [] [[640,480]] {n} cfg.{n}
cfg["{n}"] {n}*2 8//0 f() int() sys.argv[1] getattr(cfg) cfg.get("{n}",8)
os.getenv("{n}",8) os.environ["{n}"] (lambda:8) f"{{{n}}}" ({n}:=8) ... b"8" """
WORDS = """python -m -c train.py train run.sh sh env uv run torchrun --nproc-per-node --batch-size
-b -b8 -- - = 8 -1 ² batch_size=8 +a.bs= --gpus a.yaml @a.yaml A.B é
"$@" ${X:-8} X=$X ; | > ' cd $( \\ ~x --config-name"""


@pytest.mark.parametrize("seed", range(4))
def test_fuzz(lab, seed):
    """No search fails, and every edit gives source that still compiles."""
    chance = random.Random(seed)

    def fill(text):
        for mark, choices in (("{v}", VALUES.split()), ("{n}", NAMES)):
            while mark in text:
                text = text.replace(mark, chance.choice(choices), 1)
        return text.replace("{{", "{").replace("}}", "}")

    def words():
        return chance.choices(WORDS.split(), k=chance.randrange(7))

    ladder = load_ladder("vision", lab.folder)
    lab.write("a.yaml", "defaults:\n  - a\n  - b@c: ..\nbatch_size: ${x}\nimg_size: 64")
    edits = 0
    for _ in range(100):
        source = "\n".join(map(fill, chance.choices(STATEMENTS.strip().splitlines(), k=8)))
        lab.write("train.py", source)
        lab.write("run.sh", f"{' '.join(words())}\npython train.py {' '.join(words())}")
        start = chance.choice(
            [["python", "train.py"], ["python", "train.py"], ["sh", "run.sh"], [*words(), "x"]]
        )
        job = Job((*start, *words()), lab.folder, {})
        plan = make_plan(ladder, job)
        assert "Error(" not in str((plan.warnings, plan.missing)), (source, job.argv)
        for binding in (each for knob in plan.knobs.values() for each in knob.bindings):
            for edit in binding.place.write(Launch(job.argv), "4").job_config.constants:
                if "flag" in edit:
                    continue
                line = source.split("\n")[edit["line"] - 1]
                before, after = line[: edit["column"]], line[edit["column"] :]
                assert after.startswith(edit["old"])
                ast.parse(before + after.replace(edit["old"], edit["new"], 1))
                edits += 1
    assert edits
