"""Through the real command, on a simulated card."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
NO_CUDA_YET = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}  # a process that has started CUDA cannot fork


def test_with_the_default_ladder_they_end_at_the_large_cards_weights_with_no_restart(lab):
    job = Path(__file__).with_name("jobs") / "on_a_card.py"
    large = lab.finish(lab.spawn([lab.cuda("2000"), job], env=NO_CUDA_YET))
    small = lab.run("--", lab.cuda("100"), job, env=NO_CUDA_YET)
    assert (large.code, small.code) == (0, 0), large.err[-2000:] + small.err[-4000:]
    wanted, seen = (re.findall(r"RESULT (\w+) (\d+) (\w+)", each.out) for each in (large, small))
    assert [(name, digest) for name, _, digest in seen] == [(name, digest) for name, _, digest in wanted]
    assert (small.each("settings"), small.record["fidelity"]) == ([{}], "exact"), small.err[-4000:]
    assert [name for name, peak, _ in wanted if int(peak) > 100] == ["training", "gathering", "lightning"]
    assert small.record["warnings"] == []


# Most of the card is taken in the third epoch.
SCRIPT = """
    import os, time, torch
    from torch import nn
    from lightning.pytorch import LightningModule
    from lightning.pytorch.cli import LightningCLI

    began = time.perf_counter()
    taken = []

    class Net(LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Linear(2, 256), nn.Tanh(), nn.Linear(256, 1))

        def training_step(self, x):
            if self.global_step >= 10 and not taken:
                torch.cuda.empty_cache()
                size = torch.cuda.mem_get_info()[0] - (50 << 20)
                taken.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
            with open(f"steps-{os.environ['SAFE_TRAIN_ATTEMPT']}", "a") as file:
                print(self.global_step, file=file)
            return (self.layers(x) - x[..., :1]).square().mean()

        def train_dataloader(self):
            return torch.utils.data.DataLoader(torch.randn(64, 2048, 2), 16, shuffle=True)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    # With no logger, each start saves its config in the same place.
    LightningCLI(Net, trainer_defaults={"max_epochs": 3, "logger": False}, args=["fit"])
"""


def test_a_fault_in_the_third_epoch_costs_only_the_steps_since_the_checkpoint(lab):
    lab.write("train.py", SCRIPT)
    lab.ladder("{ladder: [{micro_batches: 8}], resume_after: 0}")
    result = lab.run("--", lab.cuda("300"), "train.py")
    assert result.code == 0, result.err
    assert result.each("settings") == [{}, {"micro_batches": 8}]
    steps = [sorted({*map(int, (lab.folder / f"steps-{n}").read_text().split())}) for n in (1, 2)]
    assert steps == [[*range(11)], [8, 9, 10, 11]]
    assert result.record["fidelity"] == "unverified", result.err
    assert "at step 8" in result.err
    assert result.record["warnings"] == []
