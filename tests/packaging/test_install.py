"""Installed away from the checkout, with no TensorFlow, it rescues a script on another Python."""

import shutil
import subprocess

import pytest

from tests.lab import BOUNDED_CPU, JOBS, PYTHON, ROOT

pytestmark = [pytest.mark.slow, pytest.mark.tensorflow]


def call(*command, **options):
    subprocess.run([*map(str, command)], check=True, **options)


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_rescues_another_environments_job(lab, way):
    source, venv = lab.root / "source", lab.root / "venv"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests"))
    call(PYTHON, "-m", "venv", "--without-pip", venv)
    if way == "wheel":
        call(PYTHON, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", lab.root, source)
        [package] = lab.root.glob("*.whl")
    else:
        identity = [
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            "-c",
            "commit.gpgsign=false",
        ]
        for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "All"]):
            call("git", *words, cwd=source)
        package = f"git+{source.as_uri()}"
    install = [
        "install",
        "--quiet",
        "--no-compile",
        "--constraint",
        ROOT / "requirements" / "main.txt",
        package,
    ]
    call(PYTHON, "-m", "pip", "--python", venv / "bin" / "python", *install)
    shutil.rmtree(source)
    assert not list(venv.glob("lib/*/site-packages/tensorflow"))

    command = [venv / "bin" / "safe-train", "--", PYTHON, JOBS / "convnet.py", "--batch-size", 256]
    result = lab.finish(lab.spawn(command, env=BOUNDED_CPU))
    assert result.code == 0, result.err
    assert [len(each) for each in result.each("recoveries")] == [1]
    assert result.record["fidelity"] == "exact"
