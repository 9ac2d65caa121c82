"""Through the real command: another program takes most of the simulated pool in the third epoch."""

import pytest

from tests.lab import ROOT, python_of

pytestmark = pytest.mark.slow

COMMON = """
    import ctypes, json, os, torch

    pool = ctypes.CDLL(None)

    def before_step(step):
        if step >= 10:
            pool.torchpool_set_limit_kib(12 * 1024)
        with open(f"steps-{os.environ['SAFE_TRAIN_ATTEMPT']}", "a") as file:
            print(step, file=file)

    def layers():
        return torch.nn.Sequential(torch.nn.Linear(2, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1))

    torch.manual_seed(0)
    DATA = [{"x": x} for x in torch.randn(64, 2048, 2)]
"""
TRAINER = """
    from common import *
    from transformers import Trainer, TrainerCallback, TrainingArguments

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = layers()

        def forward(self, x):
            return {"loss": (self.layers(x) - x[..., :1]).square().mean()}

    class Others(TrainerCallback):
        def on_step_begin(self, args, state, control, **_):
            before_step(state.global_step)

    arguments = TrainingArguments("out", per_device_train_batch_size=16, save_strategy="epoch", use_cpu=True)
    Trainer(Net(), arguments, train_dataset=DATA, callbacks=[Others]).train()
"""
LIGHTNING = """
    from common import *
    from lightning.pytorch import LightningModule
    from lightning.pytorch.cli import LightningCLI

    class Net(LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = layers()

        def training_step(self, batch):
            before_step(self.global_step)
            return (self.layers(batch["x"]) - batch["x"][..., :1]).square().mean()

        def train_dataloader(self):
            return torch.utils.data.DataLoader(DATA, 16, shuffle=True)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    # With no logger, each start saves its config in the same place.
    LightningCLI(Net, trainer_defaults={"max_epochs": 3, "logger": False}, args=["fit"])
"""


@pytest.mark.parametrize("script", [TRAINER, LIGHTNING], ids=["trainer", "lightning"])
def test_a_fault_in_the_third_epoch_costs_only_the_steps_since_the_checkpoint(lab, script):
    lab.write("common.py", COMMON)
    lab.write("train.py", script)
    lab.ladder("ladder: [{micro_batches: 8}]")
    pool = [ROOT / "tests/torchpool/torchpool", "100", "--"]
    result = lab.run("--", *pool, python_of("torch"), "train.py", env={"OMP_NUM_THREADS": "1"})
    assert result.code == 0, result.err
    assert result.each("settings") == [{}, {"micro_batches": 8}]
    steps = [sorted({*map(int, (lab.folder / f"steps-{n}").read_text().split())}) for n in (1, 2)]
    assert steps == [[*range(11)], [8, 9, 10, 11]]
    assert result.record["fidelity"] == "exact", result.err
    assert "at step 8" in result.err
    assert result.record["warnings"] == []
