"""A job whose source is changed in memory cannot tell, except by the value."""

import sys

import pytest

from tests.knobs.scripts import QUARTER, retried, write
from tests.lab import OOM, python_of

pytestmark = pytest.mark.slow


@pytest.fixture(params=["main", "py36"])
def python(request):
    return sys.executable if request.param == "main" else python_of(request.param)


def test_the_script_runs_as_it_would_bare(lab, python):
    files = {
        "src/train.py": """
            import sys, sitecustomize
            batch_size = 64
            facts = __name__, __file__, __spec__, __package__, type(__loader__), sorted(globals())
            see(batch_size, facts, sys.path, sys.argv, sitecustomize.OWNER, "__main__" in sys.modules)
        """,
        "site/sitecustomize.py": "OWNER = 'the user'",
    }
    write(lab, files)
    env = {"PYTHONPATH": f"{lab.env['PYTHONPATH']}:{lab.folder / 'site'}"}
    first, second = retried(lab, files, python, "src/train.py", "x", env=env)
    assert second == first.replace("64", "16", 1)


def test_a_traceback_is_as_it_was(lab, python):
    write(
        lab,
        f"""
        SIZES = dict(batch_size=8 *
            8)
        def step():
            raise OSError({OOM!r}, SIZES["batch_size"])
        step()
        """,
    )
    lab.ladder(QUARTER)
    result = lab.run("--", python, "train.py")
    first, second = (part.partition("OSError: ")[0] for part in result.err.split("Traceback")[1:3])
    assert (first, result.each("exit_code")) == (second, [1, 1])
    assert "line 4, in step" in second
    assert "] 16\n" in result.err


def test_cached_bytecode_is_neither_used_nor_replaced(lab, python):
    lab.env.pop("PYTHONDONTWRITEBYTECODE", None)
    files = {"train.py": "from settings import BATCH_SIZE\nsee(BATCH_SIZE)", "settings.py": "BATCH_SIZE = 64"}
    assert retried(lab, files, python, "train.py") == ["64", "16"]
    assert list(lab.folder.glob("__pycache__/settings.*.pyc"))
    bare = lab.spawn([python, "-c", "import settings; print(settings.BATCH_SIZE)"])
    assert lab.finish(bare).out == "64\n"


def test_spawned_workers_see_the_same_value(lab, python):
    source = """
        import multiprocessing
        batch_size = 64
        def work(_):
            return batch_size
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                theirs = pool.map(work, [0])
            see(batch_size, *theirs)
    """
    assert retried(lab, source, python, "train.py") == ["64 64", "16 16"]


@pytest.mark.parametrize(
    "start",
    [b"\xef\xbb\xbf# \xc3\xa9\r\n", b"# coding: cp1252\r\n# \xe9\x0c\r\n"],
    ids=["byte order mark", "Windows-1252"],
)
def test_encodings_and_line_ends(lab, python, start):
    write(lab, {})
    letter = "é".encode("cp1252" if b"1252" in start else "utf-8")
    body = b"from framework import see\r\nx, batch_size = '%s', 64\r\nsee(batch_size, len(x))\r\n" % letter
    (lab.folder / "train.py").write_bytes(start + body)
    assert retried(lab, {}, python, "train.py") == ["64 1", "16 1"]


def test_a_flag_in_a_shell_script(lab, python):
    files = {
        "train.py": "import sys\nsee(*sys.argv)",
        "run.sh": f"{python} train.py --batch-size 64 --epochs 64",
    }
    assert retried(lab, files, "sh", "run.sh")[1] == "train.py --batch-size 16 --epochs 64"


def test_code_that_only_python_36_parses(lab):
    source = "options = dict(async=True); batch_size = 64\nsee(batch_size, *options)"
    assert retried(lab, source, python_of("py36"), "train.py") == ["64 async", "16 async"]


@pytest.mark.parametrize(
    ("edit", "seen"), [("'# note\\n' + text", "16"), ("text.replace('6' + '4', '48')", "48")]
)
def test_a_script_that_is_edited_during_the_run(lab, edit, seen):
    write(
        lab,
        f"batch_size = 64\ntext = open(__file__).read()\nopen(__file__, 'w').write({edit})\nsee(batch_size)",
    )
    lab.ladder(QUARTER)
    result = lab.run("--", "python", "train.py")
    assert result.out.split() == ["64", seen]
    assert ("was edited during the run" in result.err) == (seen == "48")


def test_torchrun_ranks_see_the_same_value(lab):
    source = """
        import os
        BATCH_SIZE = 64
        if os.environ["SAFE_TRAIN_ATTEMPT"] == "2":
            os.write(1, f"rank{os.environ['RANK']}:{BATCH_SIZE} ".encode())
        see()
    """
    torchrun = [python_of("torch"), "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    local = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    seen = retried(lab, source, *torchrun, *local, "train.py")
    assert sorted(" ".join(seen).split()) == ["rank0:16", "rank1:16"]


@pytest.mark.tensorflow
def test_autograph_compiles_the_changed_value(lab):
    source = """
        import os
        if os.environ["SAFE_TRAIN_ATTEMPT"] == "1":
            see()
        import tensorflow as tf
        @tf.function
        def step():
            batch_size = 64
            return tf.zeros([batch_size])
        see(len(step()))
    """
    assert retried(lab, source)[-1] == "16"
