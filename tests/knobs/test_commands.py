"""Wrappers that hide the script, and jobs that must keep their cards."""

import shlex

import pytest

from launcher.model.job import Launch
from tests.knobs.scripts import plan_of, retried, write
from tests.lab import PYTHON

pytestmark = pytest.mark.slow

CONSTANT = "BATCH_SIZE = 64\nsee(BATCH_SIZE)"
PARSER = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("-n", "--batch-size", type=int, default=64)
see(parser.parse_args().batch_size)
"""


@pytest.mark.parametrize(
    ("command", "gpus"),
    [
        ("python3.11 -u -X faulthandler -W ignore train.py", 1),
        ("python -um train", 1),
        ("python -m cProfile -o out train.py", 1),
        ("env A=1 nice -n 5 timeout 9h python train.py", 1),
        ("uv run --with rich --python python3.11 train.py", 1),
        ("conda run -n python --no-capture-output python train.py", 1),
        ("srun --partition test python train.py", 1),
        ("poetry run python -m train", 1),
        ("torchrun train.py", 1),
        ("torchrun --standalone --nproc_per_node=4 -m train", 4),
        ("torchrun --nproc-per-node gpu train.py", None),
        ("python -m torch.distributed.launch --nproc_per_node 2 train.py", 2),
        ("accelerate launch --num_processes 3 train.py", 3),
        ("accelerate launch train.py", None),
        ("deepspeed --num_gpus=2 train.py", 2),
        ("deepspeed --include localhost:2,3 train.py", 2),
        ("mpiexec -n 2 python train.py", 2),
        ("horovodrun -np 4 python train.py", 4),
        ("sh -c 'cd . && torchrun --nproc-per-node 2 train.py > log 2>&1'", 2),
    ],
)
def test_wrappers_are_seen_through(lab, command, gpus):
    plan = plan_of(lab, CONSTANT, *shlex.split(command))
    assert [str(each.place) for each in plan.knobs["batch_size"].bindings] == ["train.py:2 BATCH_SIZE"]
    assert (plan.gpus, plan.sources) == (gpus, (lab.folder / "train.py",))


def test_a_wrapper_keeps_its_own_flag_of_the_same_name(lab):
    assert retried(lab, PARSER, "nice", "-n", "5", "python", "train.py", "-n", "128") == ["128", "32"]


def test_an_added_flag_follows_the_script_behind_a_wrappers_dashes(lab):
    files = {"train.py": PARSER, "secrets.sh": '[ "$1" = -- ] || exit 2\nshift\nexec "$@"'}
    assert retried(lab, files, "sh", "secrets.sh", "--", "python", "train.py") == ["64", "16"]


def test_an_unknown_program_is_seen_through_at_its_dashes(lab):
    command = ("vault", "run", "-n", "5", "--", "python", "train.py", "--", "a")
    (binding,) = plan_of(lab, PARSER, *command).knobs["batch_size"].bindings
    assert binding.place.write(Launch(command), "16").argv == (*command[:7], "--batch-size", "16", "--", "a")


def test_a_package_run_with_dash_m(lab):
    files = {"pkg/__init__.py": "", "pkg/__main__.py": "from . import loop", "pkg/loop.py": CONSTANT}
    assert retried(lab, files, "python", "-m", "pkg") == ["64", "16"]


def test_a_console_script(lab):
    write(lab, {})
    prefix = lab.root / "library"
    (prefix / "lib/python3/site-packages/tool.py").write_text(
        "from framework import see\ndef start(batch_size=64):\n    see(batch_size)"
    )
    (prefix / "bin").mkdir()
    script = prefix / "bin" / "tool-train"
    script.write_text(
        f"#!{PYTHON}\nimport sys\nfrom tool import start\nif __name__ == '__main__':\n    sys.exit(start())"
    )
    script.chmod(0o755)
    lab.env["PATH"] += f":{script.parent}"
    assert retried(lab, {}, "tool-train") == ["64", "16"]


@pytest.mark.parametrize(
    "line",
    [
        "python train.py",
        "export PYTHONPATH=.:$PYTHONPATH\npython train.py -n 64",
        "python -m train --batch-size=64",
        'python train.py --batch-size 64 "$@"',
        'ROWS=${SIZE:-64}\npython train.py \\\n  --batch-size "$ROWS" | cat',
        'cd "$(dirname "$0")"\nexec python train.py --batch-size=${SIZE:-64}',
    ],
)
def test_a_shell_script(lab, line):
    files = {"train.py": PARSER, "run.sh": f"set -eo pipefail\necho python other.py >&2\n{line}"}
    assert retried(lab, files, "bash", "run.sh") == ["64", "16"]


def test_the_text_of_sh_c(lab):
    assert retried(lab, PARSER, "sh", "-c", "python train.py --batch-size 128") == ["128", "32"]


@pytest.mark.parametrize(
    "line", ["PYTHONPATH=. python train.py", "python -uI train.py", "env PYTHONPATH=. python train.py"]
)
def test_source_that_our_code_cannot_reach_is_said_to_be_so(lab, line):
    plan = plan_of(lab, {"train.py": CONSTANT, "run.sh": line}, "sh", "run.sh")
    assert "train.py:2 BATCH_SIZE is out of reach" in plan.missing["batch_size"]


def test_a_variable_that_env_sets(lab):
    source = "import os\nsee(int(os.environ['BATCH_SIZE']))"
    assert retried(lab, source, "env", "BATCH_SIZE=64", "python", "train.py") == ["64", "16"]


@pytest.mark.parametrize(
    ("source", "typed", "gpus"),
    [
        ("tf.distribute.MirroredStrategy()", "", None),
        ("nn.DataParallel(net)", "", None),
        ("@jax.pmap\ndef step(x): pass\nstep(1)", "", None),
        ("mp.spawn(work, nprocs=count)", "", None),
        ("pl.Trainer(devices=2)", "", 2),
        ("net.to('cuda:1')", "", None),
        ("tf.device('/gpu:1')", "", None),
        ("torch.cuda.set_device(2)", "", None),
        ("tf.config.set_visible_devices(gpus[1], 'GPU')", "", None),
        ("GPU_ID = 1\nuse(GPU_ID)", "", None),
        ("parser.add_argument('--device', default='cuda:3')", "", None),
        ("", "--gpus 0,1", None),
        ("", "--device 1", None),
        ("", "trainer.devices=4", 4),
        ("", "--num-gpus 2", 2),
        ("parser.add_argument('--device', default='cuda:3')", "--device cuda:0", 1),
        ("", "--gpus 1 --device 0", 1),
        ("pl.Trainer(devices=1)\nnet.to('cuda:0')\n# DataParallel(net)", "", 1),
        ("def unused():\n    DataParallel(net)", "", 1),
    ],
)
def test_the_cards_that_a_script_needs(lab, source, typed, gpus):
    plan = plan_of(lab, source, "python", "train.py", *typed.split())
    assert (plan.gpus, bool(plan.gpus_reason)) == (gpus, gpus != 1)


HYDRA = "import hydra\n@hydra.main(config_path='.', config_name='a')\ndef main(): pass"


@pytest.mark.parametrize("source", ["open('a.yaml')", HYDRA, "parser.add_argument('--num-gpus', default=4)"])
def test_a_count_of_cards_is_read_where_observing_would_come_too_late(lab, source):
    assert plan_of(lab, {"train.py": source, "a.yaml": "num_gpus: 4"}).gpus == 4


def test_a_batch_that_is_split_stays_divisible_by_the_cards(lab):
    lab.cards("4096", "4096", "4096")
    source = """
        import os
        MirroredStrategy = object
        MirroredStrategy()
        batch_size = 30
        see(batch_size, os.environ["CUDA_VISIBLE_DEVICES"])
    """
    assert retried(lab, source) == ["30 0,1,2", "6 0,1,2"]
