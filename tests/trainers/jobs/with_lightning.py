"""Small trainings with Lightning."""

import logging
import warnings
from functools import partial

import lightning.pytorch as pl
import torch
from forks import failed, healthy, main, resumed, run_out_of_memory, sliced, weights
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import SumMetric

SEEN = {"sizes": [], "steps": set(), "logs": [], "ends": 0}


def each(out, y):
    return cross_entropy(out, y, reduction="none")


LOSSES = {
    "mean": cross_entropy,
    "sum": lambda out, y: each(out, y).sum(),
    "constant": lambda out, y: cross_entropy(out, y, reduction="sum") / 4,
    "length": lambda out, y: each(out, y).sum() / len(y) + out.square().mean(0).sum() / 10,
    "masked": lambda out, y: (each(out, y) * (y != 1)).sum() / (y != 1).sum(),
    "features": lambda out, y: out.square().mean(1).sum(),
    "classes": lambda out, y: cross_entropy(out, y, out.new_tensor([1.0, 2.0, 9.0]), label_smoothing=0.1),
    "ignored": lambda out, y: cross_entropy(out, y, ignore_index=2),
    "whole": lambda out, y: out.reshape(8, 3).square().mean() if len(y) != 6 else out.mean(),
}


class Net(pl.LightningModule):
    def __init__(self, loss, layer, _dies_at, interval):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(5, 7), layer(), nn.Linear(7, 3))
        self.count = SumMetric()
        self.loss, self._dies_at, self.interval = loss, [_dies_at], interval

    def training_step(self, batch, index):
        if self.global_step in self._dies_at:
            run_out_of_memory()
        x, y = batch
        SEEN["sizes"].append(len(x)), SEEN["steps"].add(self.global_step)
        out = self.layers(x)
        loss = LOSSES[self.loss](out, y)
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
        return [optimiser], [schedule | {"interval": self.interval}]


class Freezing(pl.Callback):
    def on_train_epoch_start(self, trainer, model):
        if trainer.current_epoch == 1:
            model.layers[0].requires_grad_(False)


class Graph:
    def __init__(self, examples):
        self.parts = torch.utils.data.default_collate(examples)

    def __iter__(self):
        return (each.cuda() for each in self.parts)


def train(
    loss="mean", layer=nn.Tanh, _dies_at=None, interval="step", batch=8, loader=None, drawn=0, **options
):
    """`drawn` stands for a value that a search has drawn, and that the model does not show."""
    pl.seed_everything(0, verbose=False)
    model = Net(loss, layer, _dies_at, interval)
    data = TensorDataset(torch.randn(30, 5), torch.randint(3, (30,)))
    defaults = {"max_epochs": 2, "devices": 1, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = pl.Trainer(**defaults | options)
    trainer.fit(model, DataLoader(data, batch, **{"shuffle": True} | (loader or {})), DataLoader(data, 30))
    if _dies_at == "end":
        run_out_of_memory()
    best = trainer.checkpoint_callback.best_model_path.split("/")[-1]
    return {
        "weights": weights(model),
        "logs": torch.tensor(SEEN["logs"]),
        "largest": max(SEEN["sizes"], default=0),
        "examples": sum(SEEN["sizes"]),
        "steps": len(SEEN["steps"]),
        "more": {
            "ends": SEEN["ends"],
            "best": best,
            "rate": round(trainer.optimizers[0].param_groups[0]["lr"], 6),
        },
    }


def saving(*callbacks, **options):
    """Four updates to an epoch."""
    return partial(train, **{"layer": nn.Dropout, "max_epochs": 3, "callbacks": [*callbacks]} | options)


def every(steps):
    return ModelCheckpoint(every_n_train_steps=steps)


RANKS = {"devices": 2, "strategy": "ddp", "accelerator": "cpu"}
SMALLER = {"then": {"batch": 4}, "env": {"SAFE_TRAIN_BATCH_SIZE": "4"}}
BY_STEPS = saving()
MID_EPOCH = saving(every(3), interval="epoch")
CASES = {
    "healthy": lambda: healthy(BY_STEPS),
    **{name: lambda name=name: sliced(partial(train, name), 2) for name in LOSSES},
    "empty_slices": lambda: sliced(partial(train, "masked"), 8),
    "accumulating": lambda: sliced(
        partial(train, "ignored", accumulate_grad_batches=3, gradient_clip_val=0.1)
    ),
    "two_ranks": lambda: sliced(partial(train, "classes", **RANKS), ranks=2),
    "half_precision": lambda: sliced(partial(train, "ignored", precision="16-mixed")),
    "batch_norm": lambda: sliced(partial(train, layer=partial(nn.BatchNorm1d, 7)), 8),
    "offer": lambda: failed(partial(train, _dies_at=0, layer=partial(nn.BatchNorm1d, 7))),
    "no_offer": lambda: failed(partial(train, _dies_at=0, loader={"collate_fn": Graph})),
    "at_an_epoch": lambda: resumed(BY_STEPS, 10),
    "mid_epoch": lambda: resumed(MID_EPOCH, 10),
    "first_epoch": lambda: resumed(saving(every(2), loader={"num_workers": 1}), 3),
    "last_batch": lambda: resumed(saving(every(4), interval="epoch", limit_val_batches=0), 10),
    "before_validation": lambda: resumed(saving(every(4), interval="epoch"), 10),
    "mid_validation": lambda: resumed(saving(val_check_interval=2), 11),
    "resumed_ranks": lambda: resumed(saving(**RANKS), 5, ranks=2),
    "best": lambda: resumed(saving(ModelCheckpoint(monitor="score", save_last=True)), 10),
    "stopped_early": lambda: resumed(saving(EarlyStopping("score", patience=1), max_epochs=9), "end"),
    "smaller_mid_epoch": lambda: resumed(MID_EPOCH, 10, **SMALLER),
    "smaller_by_steps": lambda: resumed(BY_STEPS, 10, **SMALLER),
    "frozen_later": lambda: resumed(saving(Freezing()), 10),
    "little_work": lambda: resumed(BY_STEPS, 10, resume_after=600),
    "other_trial": lambda: resumed(BY_STEPS, 10, {"drawn": 0.5}),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    main(CASES)
