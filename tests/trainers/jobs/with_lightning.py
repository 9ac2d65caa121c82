"""Small trainings with Lightning."""

import logging
import warnings
from functools import partial

import lightning.pytorch as pl
import torch
from forks import FULL, attempt, healthy, main, resumed, sliced, weights
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import SumMetric

SEEN = {"sizes": [], "steps": set(), "logs": [], "ends": 0}
LOSSES = {
    "mean": cross_entropy,
    "sum": lambda out, y: cross_entropy(out, y, reduction="sum") / 8,
    "classes": lambda out, y: cross_entropy(out, y, torch.tensor([1.0, 2.0, 9.0])),
    "ignored": lambda out, y: cross_entropy(out, y, ignore_index=2),
    "noise": lambda out, y: (out + torch.randn_like(out)).square().sum() / 8,
    "dice": lambda out, y: 1 - (out.sigmoid()[:, 0] * y).sum() / (out.sigmoid()[:, 0] + y).sum(),
}


class Net(pl.LightningModule):
    def __init__(self, loss, layer, dies_at, interval):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(5, 7), layer(), nn.Linear(7, 3))
        self.count = SumMetric()
        self.options = loss, dies_at, interval

    def training_step(self, batch, index):
        if self.global_step == self.options[1]:
            raise torch.OutOfMemoryError(FULL)
        x, y = batch
        SEEN["sizes"].append(len(x)), SEEN["steps"].add(self.global_step)
        out = self.layers(x)
        loss = LOSSES[self.options[0]](out, y)
        self.count.update(len(x))
        self.log_dict({"loss": loss, "mean": x.mean()}, on_epoch=True, sync_dist=True)
        return {"loss": loss, "out": out.detach()}

    def on_train_batch_end(self, outputs, *_):
        logged = self.trainer.callback_metrics
        values = outputs["loss"], len(outputs["out"]), logged["loss"], logged["mean"], self.count.sum_value
        SEEN["logs"].append([*map(float, values)])

    def validation_step(self, batch, index):
        # It is at its best after the first epoch.
        self.log("score", float(self.current_epoch))

    def on_train_end(self):
        SEEN["ends"] += 1

    def configure_optimizers(self):
        optimiser = torch.optim.SGD(self.parameters(), 0.1, momentum=0.9)
        schedule = {"scheduler": torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.9)}
        return [optimiser], [schedule | {"interval": self.options[2]}]


class Moving(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("centre", torch.zeros(7))

    def forward(self, x):
        self.centre.lerp_(x.detach().mean(0), 0.1)
        return x


class Average(pl.Callback):
    total = 0

    def on_train_batch_end(self, trainer, model, *_):
        self.total = self.total + model.layers[0].weight.detach()


class Freezing(pl.Callback):
    def on_train_epoch_start(self, trainer, model):
        if trainer.current_epoch == 1:
            model.layers[0].requires_grad_(False)


class Graph:
    def __init__(self, examples):
        self.parts = torch.utils.data.default_collate(examples)

    def __iter__(self):
        return iter(self.parts)


def train(loss="mean", layer=nn.Tanh, dies_at=None, interval="step", batch=8, loader=None, **options):
    pl.seed_everything(0, verbose=False)
    model = Net(loss, layer, dies_at, interval)
    data = TensorDataset(torch.randn(30, 5), torch.randint(3, (30,)))
    defaults = {"max_epochs": 2, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = pl.Trainer(**defaults | options)
    trainer.fit(model, DataLoader(data, batch, **{"shuffle": True} | (loader or {})), DataLoader(data, 30))
    if dies_at == "end":
        raise torch.OutOfMemoryError(FULL)
    best = trainer.checkpoint_callback.best_model_path.split("/")[-1]
    return {
        "weights": weights(model),
        "logs": torch.tensor(SEEN["logs"]),
        "largest": max(SEEN["sizes"], default=0),
        "steps": len(SEEN["steps"]),
        "more": {
            "ends": SEEN["ends"],
            "best": best,
            "rate": round(trainer.optimizers[0].param_groups[0]["lr"], 6),
        },
    }


def offer(**options):
    _, events = attempt(partial(train, dies_at=0, **options), watch=True)
    return events(events, "offer", "micro_batches")


def saving(*callbacks, **options):
    """Four updates to an epoch."""
    return partial(train, **{"layer": nn.Dropout, "max_epochs": 3, "callbacks": [*callbacks]} | options)


def every(steps):
    return ModelCheckpoint(every_n_train_steps=steps)


RANKS = {"devices": 2, "strategy": "ddp"}
SMALLER = {"then": {"batch": 4}, "env": {"SAFE_TRAIN_BATCH_SIZE": "4"}}
CASES = {
    "healthy": lambda: healthy(saving()),
    **{name: lambda name=name: sliced(partial(train, name)) for name in LOSSES},
    "accumulating": lambda: sliced(partial(train, accumulate_grad_batches=3, gradient_clip_val=0.1)),
    "two_ranks": lambda: sliced(partial(train, "classes", **RANKS), ranks=2),
    "half_precision": lambda: sliced(partial(train, "classes", precision="bf16-mixed")),
    "batch_norm": lambda: sliced(partial(train, layer=partial(nn.BatchNorm1d, 7)), 8),
    "moving": lambda: sliced(partial(train, layer=Moving)),
    "offer": lambda: offer(layer=partial(nn.BatchNorm1d, 7)),
    "no_offer": lambda: offer(loader={"collate_fn": Graph}),
    "at_an_epoch": lambda: resumed(saving(), 10),
    "epoch_schedule": lambda: resumed(saving(interval="epoch"), 10),
    "mid_epoch": lambda: resumed(saving(every(3)), 10),
    "first_epoch": lambda: resumed(saving(every(2), loader={"num_workers": 1}), 3),
    "in_order": lambda: resumed(saving(every(3), loader={"shuffle": False}, interval="epoch"), 10),
    "last_batch": lambda: resumed(saving(every(4), interval="epoch", limit_val_batches=0), 10),
    "before_validation": lambda: resumed(saving(every(4), interval="epoch"), 10),
    "after_validation": lambda: resumed(saving(val_check_interval=2, interval="epoch"), 9),
    "mid_validation": lambda: resumed(saving(val_check_interval=2), 11),
    "resumed_ranks": lambda: resumed(saving(**RANKS), 5, ranks=2),
    "best": lambda: resumed(saving(ModelCheckpoint(monitor="score", save_last=True)), 10),
    "finished": lambda: resumed(saving(), "end"),
    "stopped_early": lambda: resumed(saving(EarlyStopping("score", patience=1), max_epochs=9), "end"),
    "smaller_batch": lambda: resumed(saving(interval="epoch"), 10, **SMALLER),
    "smaller_mid_epoch": lambda: resumed(saving(every(3), interval="epoch"), 10, **SMALLER),
    "smaller_by_steps": lambda: resumed(saving(), 10, **SMALLER),
    "frozen_later": lambda: resumed(saving(Freezing()), 10),
    "own_state": lambda: resumed(saving(Average()), 10),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    main(CASES)
