"""Trainings for a card of 100 MiB. Each runs in a fork, and prints its peak in MiB and a digest."""

import hashlib
import multiprocessing

import lightning.pytorch as pl
import torch
from torch import nn
from torch.utils.data import DataLoader
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments


def language_model(batch, held_out):
    def rows(count):
        return [{"input_ids": row, "labels": row} for row in torch.randint(4000, (count, 256))]

    def score(seen):
        predictions.append(torch.from_numpy(seen.predictions))
        return {}

    predictions = []
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=4000, attention_dropout=0.1, **sizes))
    batches = {"per_device_train_batch_size": batch, "per_device_eval_batch_size": 1}
    steps = {"max_steps": 4, "eval_strategy": "steps", "eval_steps": 3, "save_strategy": "no"}
    settings = TrainingArguments("out", disable_tqdm=True, **batches, **steps)
    Trainer(model, settings, None, rows(4 * batch), rows(held_out), compute_metrics=score).train()
    return [*model.parameters(), *predictions]


class Awkward(pl.LightningModule):
    """Slices, a trial or a resume would each give it other numbers."""

    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(8, 2048), nn.Tanh(), nn.Linear(2048, 8)).requires_grad_(False)
        self.head = nn.Sequential(nn.Linear(8, 2048), nn.Tanh(), nn.Linear(2048, 1))
        self.scale, self.average = None, torch.zeros(1)

    def training_step(self, x):
        with torch.no_grad():
            z = self.encoder(x)
        self.scale = self.scale or 1 / z.std().item()
        self.average = 0.9 * self.average + 0.1 * self.head[2].bias.item()
        out = self.head(z * self.scale)
        return (out - x[..., :1]).square().mean() + (self.global_step >= 4) * out.mean((1, 2)).var()

    def configure_optimizers(self):
        return torch.optim.Adam(self.head.parameters())


def lightning(length):
    model = Awkward()
    loader = DataLoader(torch.randn(192, length, 8), 64)
    pl.Trainer(max_epochs=2, enable_progress_bar=False).fit(model, loader)
    return [*model.parameters(), model.average]


def run(name, work):
    torch.manual_seed(0)
    digest = hashlib.sha1()
    for tensor in work():
        assert tensor.isfinite().all()
        digest.update(tensor.detach().cpu().contiguous().numpy())
    print("RESULT", name, torch.cuda.max_memory_allocated() >> 20, digest.hexdigest(), flush=True)


CASES = {
    "training": lambda: language_model(10, 1),
    "gathering": lambda: language_model(1, 20),
    "lightning": lambda: lightning(112),
    "healthy": lambda: language_model(1, 1) + lightning(1),
}
for case in CASES.items():
    fork = multiprocessing.get_context("fork").Process(target=run, args=case)
    fork.start()
    fork.join()
    assert not fork.exitcode
