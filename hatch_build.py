"""Builds the one C file. Without Linux or a compiler the package is made all the same, and cannot spill."""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCE = Path("launcher/inside/safe_train_inside/frameworks/torch/rescue/spill.c")


class Hook(BuildHookInterface):
    def initialize(self, version, build_data):
        library = SOURCE.with_name("libspill.so")
        Path(self.root, library).unlink(missing_ok=True)
        if sys.platform != "linux":
            return
        compiler = shlex.split(os.environ.get("CC", "cc"))
        command = [*compiler, "-O1", "-shared", "-fPIC", "-pthread", SOURCE, "-o", library, "-ldl"]
        try:
            subprocess.run(command, cwd=self.root, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"{SOURCE.name} was not built, so PyTorch jobs cannot spill: {error}")
            return
        platform = sysconfig.get_platform().replace("-", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["artifacts"].append(f"/{library}")
