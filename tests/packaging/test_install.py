"""Installed away from the checkout, with no framework, it rescues a script on another Python."""

import os
import shutil
import subprocess

import pytest

from tests.lab import PYTHON, ROOT
from tests.pytorch_rescue.cases import JOBS, SMALL

pytestmark = pytest.mark.slow


def call(*command, **options):
    subprocess.run([*map(str, command)], check=True, **options)


@pytest.mark.parametrize("way", ["wheel", "git", "no compiler"])
def test_an_installed_copy_rescues_another_environments_job(lab, way):
    source, venv = lab.root / "source", lab.root / "venv"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests", "*.so"))
    call(PYTHON, "-m", "venv", "--without-pip", venv)
    if way != "git":
        env = os.environ | ({"CC": "no-such-compiler"} if way == "no compiler" else {})
        call(PYTHON, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", lab.root, source, env=env)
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
    assert not list(venv.glob("lib/*/site-packages/torch"))

    result = lab.finish(
        lab.spawn([venv / "bin" / "safe-train", "--", lab.cuda(SMALL), JOBS / "edges.py", "deep"])
    )
    assert (result.code, result.record["fidelity"]) == (0, "exact"), result.err
    if way == "no compiler":
        assert result.each("settings") == [{}, {"offload": True}]
        assert "installed without a C compiler" in " ".join(result.summary)
    else:
        assert [len(each) for each in result.each("recoveries")] == [1]
