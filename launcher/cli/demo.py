"""safe-train demo"""

import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from launcher.cli.run import run_command
from launcher.errors import UserError
from launcher.run.options import Options
from launcher.system.console import tell

_JOB = Path(__file__).parent.parent / "probes" / "demo_job.py"
_BOUNDED_CPU = {"TF_CPU_ALLOCATOR_USE_BFC": "true", "TF_CPU_BFC_MEM_LIMIT_IN_MB": "200"}
_BOTH_RUNS = {
    "TF_ENABLE_ONEDNN_OPTS": "0",  # with it on, TensorFlow crashes instead of raising the error
    "TF_CPP_MIN_LOG_LEVEL": "2",  # hides the allocator's dump of every block
    "KERAS_BACKEND": "tensorflow",
}
_SAME = 1e-4


def command() -> int:
    """Watch a real Keras job be rescued, and end with the same weights. Needs no GPU."""
    if not find_spec("tensorflow"):
        raise UserError(
            'The demo needs TensorFlow. In a clone, run scripts/demo or pip install ".[tensorflow]".'
        )
    tell(
        "This demo needs no GPU: it gives TensorFlow's CPU the GPU's own allocator, bounded at 200 MB.\n"
        "The model and its failure are real. TensorFlow waits 10 s before it reports one."
    )
    os.environ.update(_BOTH_RUNS)
    unlimited = {**os.environ, "CUDA_VISIBLE_DEVICES": "-1", "TF_CPU_ALLOCATOR_USE_BFC": "false"}
    with tempfile.TemporaryDirectory() as folder:
        rescued, bare = Path(folder, "rescued.npy"), Path(folder, "bare.npy")
        os.environ.update(_BOUNDED_CPU)
        if code := run_command(Options(ladder="default", gpus="none", fresh=True), _command(rescued)):
            return code
        tell("Now the same script without safe-train and with no limit, as on a bigger card.")
        return subprocess.call(_command(bare), env=unlimited) or _compare(rescued, bare)


def _command(weights: Path) -> list[str]:
    return [sys.executable, str(_JOB), str(weights), "--batch-size", "60"]


def _compare(rescued: Path, bare: Path) -> int:
    import numpy as np  # it comes with TensorFlow

    differences = np.abs(np.load(rescued) - np.load(bare))
    is_same = differences.max() <= _SAME
    verdict = "It is the same model" if is_same else "The models differ"
    tell(f"{verdict}: of {differences.size:,} weights, none is further off than {differences.max():.1g}.")
    return 0 if is_same else 1
