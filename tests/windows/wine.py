"""A Windows machine for one test: a Lab whose commands run under Wine."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.lab import ROOT, Lab, require

ON_WINE = [pytest.mark.slow, pytest.mark.xdist_group("wine")]
PYTHON = ROOT / ".venvs" / "wine" / "python.exe"
SAFE_TRAIN = ["-m", "launcher"]
_COMPILER = "x86_64-w64-mingw32-gcc"


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def _program(*names):
    """Debian's `wine` is a script that complains on stderr, so the program behind it comes first."""
    return next(filter(None, (shutil.which(name) for name in names)), None)


class Prefix:
    """A Windows installation with a server of its own, which no other Wine program shares."""

    def __init__(self, folder):
        self.folder = folder
        self.wine = _program("/usr/lib/wine/wine64", "wine64", "wine")
        self._server = _program("/usr/lib/wine/wineserver64", "wineserver")
        require(self.wine and self._server, "Wine")
        require(shutil.which(_COMPILER), f"{_COMPILER}, from MinGW-w64")
        require(PYTHON.exists(), "`scripts/wine-environment`")
        self.env = {
            "WINEPREFIX": str(folder),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
            "LC_ALL": "C.UTF-8",
            "DISPLAY": "",
        }

    def start(self):
        self._call(self._server, "--persistent=600")
        self._call(self.wine, "wineboot", "--init")
        system = self.folder / "drive_c" / "windows" / "system32"
        source = Path(__file__).with_name("stand_ins.c")
        subprocess.run([_COMPILER, "-shared", source, "-o", system / "nvml.dll"], check=True)
        if not (system / "bcryptprimitives.dll").exists():
            shutil.copy(system / "nvml.dll", system / "bcryptprimitives.dll")

    def stop(self):
        """Ends this prefix's server and its programs, and no others."""
        self._call(self._server, "--kill", check=False)
        self._call(self._server, "--wait", check=False)
        shutil.rmtree(self.folder, ignore_errors=True)  # it takes 700 MB

    def _call(self, *command, check=True):
        nothing = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        subprocess.run(command, env=os.environ | self.env, check=check, **nothing)


class WineLab(Lab):
    """Its folders have spaces, and letters that the Western code page lacks."""

    def __init__(self, root, prefix):
        root = root / "мои опыты 実験"
        root.mkdir()
        super().__init__(root)
        self._wine = prefix.wine
        self.env = {name: text for name, text in self.env.items() if not name.startswith("PYTHON")}
        self.env |= prefix.env
        self.env |= {"SAFE_TRAIN_HOME": windows_path(self.home), "WINEPATH": windows_path(PYTHON.parent)}

    def job(self, body, name="train.py"):
        return ["python", *super().job(body, name)[1:]]

    def cards(self, count):
        self.env["STAND_IN_CARDS"] = str(count)
        del self.env["CUDA_VISIBLE_DEVICES"]

    def python(self, *args):
        return [self._wine, str(PYTHON), *map(str, args)]

    def start(self, *args, **options):
        return self.spawn(self.python(*SAFE_TRAIN, *args), **options)

    def evaluate(self, code, **options):
        """Runs Python code under Wine, and returns the JSON that it prints."""
        result = self.finish(self.spawn(self.python(*self.job(code, "probe.py")[1:]), **options))
        assert result.code == 0, result.err
        return json.loads(result.out)

    def survivors(self, *names):
        """Of the processes that announced their ids. Those are Windows's, and mean nothing to Linux."""
        pids = [int(self.wait_for(name)) for name in names]
        return self.evaluate(f"import psutil; print([pid for pid in {pids} if pid in psutil.pids()])")
