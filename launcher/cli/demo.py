"""safe-train demo"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

from launcher.cli.run import run_command
from launcher.errors import UserError
from launcher.run.options import Options
from launcher.system.console import tell

_JOB = Path(__file__).parent.parent / "probes" / "demo_job.py"
_BOUNDED_CPU = {
    "TF_CPU_ALLOCATOR_USE_BFC": "true",
    "TF_CPU_BFC_MEM_LIMIT_IN_MB": "200",
    "TF_ENABLE_ONEDNN_OPTS": "0",  # with it on, TensorFlow crashes instead of raising the error
    "TF_CPP_MIN_LOG_LEVEL": "1",  # hides the allocator's dump of every block
    "KERAS_BACKEND": "tensorflow",
}


def command() -> int:
    """Watch a real Keras job run out of memory and be rescued. Needs no GPU."""
    if not find_spec("tensorflow"):
        raise UserError(
            'The demo needs TensorFlow. In a clone, run scripts/demo or pip install ".[tensorflow]".'
        )
    tell(
        "This demo needs no GPU: it gives TensorFlow's CPU the GPU's own allocator, bounded at 200 MB.\n"
        "The model and its failure are real. TensorFlow waits 10 s before it reports one."
    )
    os.environ.update(_BOUNDED_CPU)
    options = Options(ladder="default", gpus="none", fresh=True)
    return run_command(options, [sys.executable, str(_JOB), "--batch-size", "256"])
