"""Trainings by other libraries, and over two ranks."""

import logging
import os
import tempfile
import warnings

import lightning
import pool
import torch
import torch.nn.functional as F
import transformers
from lightning.pytorch.tuner import Tuner
from models import UNet, images, tokens, train
from torch.utils.data import DataLoader, TensorDataset
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
warnings.simplefilter("ignore")
logging.disable(logging.WARNING)


def trainer():
    sizes = {"hidden_size": 32, "intermediate_size": 128, "num_hidden_layers": 6, "num_attention_heads": 4}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=64, attention_dropout=0.1, **sizes))
    data = [{"input_ids": row, "labels": row} for row in tokens(24)[0]]
    with tempfile.TemporaryDirectory(dir=".") as folder:
        arguments = TrainingArguments(folder, max_steps=3, save_strategy="no", report_to=[], use_cpu=True)
        made = Trainer(model, arguments, train_dataset=data)
        made.remove_callback(transformers.ProgressCallback)
        made.remove_callback(transformers.PrinterCallback)
        made.train()
    return model.state_dict()


class Segmenter(lightning.LightningModule):
    def __init__(self, count, side):
        super().__init__()
        self.net, self.data, self.batch_size = UNet(), TensorDataset(*images(count, side)), 16

    def train_dataloader(self):
        return DataLoader(self.data, self.batch_size)

    def training_step(self, batch, _):
        return F.cross_entropy(self.net(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def lightning_fit():
    model = Segmenter(16, 32)
    lightning.Trainer(max_epochs=3, enable_model_summary=False, **QUIET).fit(model)
    return model.state_dict()


def lightning_finder():
    model = Segmenter(64, 16)
    pool.limit(11000)
    made = lightning.Trainer(max_epochs=1, enable_model_summary=False, **QUIET)
    return Tuner(made).scale_batch_size(model, steps_per_trial=1, init_val=8)


def two_ranks():
    """Only the first is short of memory."""
    with tempfile.NamedTemporaryFile(dir=".", delete=False) as meeting:
        rank = int(not os.fork())
    if rank:
        pool.limit(0)
    os.environ |= {"RANK": str(rank), "GLOO_SOCKET_IFNAME": "lo"}
    torch.distributed.init_process_group("gloo", f"file://{meeting.name}", rank=rank, world_size=2)
    torch.manual_seed(rank)
    weights = train(torch.nn.parallel.DistributedDataParallel(UNet()), (images() for _ in range(3)))
    torch.distributed.barrier()
    if rank:
        os._exit(0)
    assert os.wait()[1] == 0
    return weights


if __name__ == "__main__":
    pool.main(globals())
