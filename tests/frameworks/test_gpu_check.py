import os
from pathlib import Path

import pytest

from tests.lab import PYTHON, ROOT, SAFE_TRAIN


@pytest.mark.tensorflow
def test_the_check_for_real_cards_passes_on_a_simulated_one(lab):
    lab.cards("4096:2000", "4096")
    path = {"PATH": f"{Path(SAFE_TRAIN).parent}{os.pathsep}{lab.env['PATH']}"}
    result = lab.finish(lab.spawn([PYTHON, ROOT / "scripts" / "gpu-check"], env=path))
    assert (result.code, result.out.count("ok   tensorflow")) == (0, 4), result.out
    assert "the job is on GPU 1" in result.out
