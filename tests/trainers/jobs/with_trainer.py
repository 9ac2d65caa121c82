"""Small trainings with Hugging Face's Trainer."""

import json
import os
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import torch
import transformers as hf
from forks import attempt, failed, healthy, main, resumed, run_out_of_memory, sliced, weights
from transformers import Trainer

SMALL = {"vocab_size": 30, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
SMALL |= {"intermediate_size": 8}
Classifier, Tagger, Llama = (
    hf.BertForSequenceClassification,
    hf.BertForTokenClassification,
    hf.LlamaForCausalLM,
)


def examples(kind, count):
    for at in range(count):
        tokens = torch.randint(1, 30, (10,))
        # The first batch has no padding, so it cannot show what the loss is a mean of.
        mask = torch.arange(10) < (10 if at < 8 else 2 + at * 5 % 9)
        labels = {Classifier: tokens[0] % 2, Tagger: (tokens % 2).where(mask, -100)}
        yield {
            "input_ids": tokens,
            "attention_mask": mask.long(),
            "labels": labels.get(kind, tokens.where(mask, -100)),
        }


class InOrder(Trainer):
    def _get_train_sampler(self, *_):
        return torch.utils.data.SequentialSampler(self.train_dataset)


def train(
    kind=Classifier, trainer=Trainer, dropout=0.0, _dies_at=None, callbacks=(), _typed=None, **arguments
):
    hf.set_seed(0)
    drops = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    model = kind(hf.LlamaConfig(**SMALL) if kind is Llama else hf.BertConfig(**SMALL, **drops))
    defaults = {
        "per_device_train_batch_size": 8,
        "num_train_epochs": 1,
        "save_strategy": "no",
        "optim": "sgd",
    }
    defaults |= {"learning_rate": 0.1, "logging_steps": 1, "disable_tqdm": True}
    data, sizes, steps = [*examples(kind, 30)], [], set()
    trainer = trainer(
        model,
        hf.TrainingArguments("out", **defaults | arguments),
        train_dataset=data,
        eval_dataset=data[:2],
        callbacks=list(callbacks),
    )

    def watch(module, args, kwargs):
        if (_dies_at, module.training) in ((trainer.state.global_step, True), ("evaluation", False)):
            run_out_of_memory()
        if module.training:
            sizes.append(len(kwargs["input_ids"]))
            steps.add(trainer.state.global_step)

    model.register_forward_pre_hook(watch, with_kwargs=True)
    trainer.train(_typed() if _typed else None)
    if _dies_at == "end":
        run_out_of_memory()
    logs = [[each["loss"], each["learning_rate"]] for each in trainer.state.log_history if "loss" in each]
    more = {"total": trainer.state.global_step, "rate": logs[-1][1]}
    return {
        "weights": weights(model),
        "logs": torch.tensor(logs),
        "largest": max(sizes, default=0),
        "examples": sum(sizes),
        "steps": len(steps),
        "more": more,
    }


def deepspeed_config():
    def work():
        flags = hf.TrainingArguments("out", per_device_train_batch_size=2, gradient_accumulation_steps=4)
        sys.path.append(os.getcwd())
        from transformers.integrations.deepspeed import HfTrainerDeepSpeedConfig

        typed = {"train_micro_batch_size_per_gpu": 8, "gradient_accumulation_steps": 1, "train_batch_size": 8}
        config = HfTrainerDeepSpeedConfig(typed)
        config.trainer_config_process(flags)
        return [*map(config.config.get, typed), len(config.mismatches)]

    # An empty package stands in for DeepSpeed, since Transformers checks the config by itself.
    Path("deepspeed.py").touch()
    Path("deepspeed-0.99.0.dist-info").mkdir()
    Path("deepspeed-0.99.0.dist-info/METADATA").write_text("Name: deepspeed\nVersion: 0.99.0\n")
    rung = {"SAFE_TRAIN_BATCH_SIZE": "2"}
    with mock.patch.dict(sys.modules):
        del sys.modules["transformers.integrations.deepspeed"]
        return {"typed": attempt(work, watch=True)[0], "lowered": attempt(work, watch=True, env=rung)[0]}


def stored():
    """The index is put in the form in which format 1 stored it."""

    def rewrite():
        (path,) = Path("backup/trainers").iterdir()
        newest = json.loads(path.read_text())["checkpoints"][0]
        sample = json.loads((Path(__file__).parents[2] / "fixtures/trainer-journal-1.json").read_text())
        sample["checkpoints"][0] |= {key: newest[key] for key in ("path", "stamps")}
        path.write_text(json.dumps(sample))

    return resumed(saving, 10, between=rewrite, resume_after=600)


# Four updates to an epoch.
saving = partial(
    train, dropout=0.1, num_train_epochs=3, optim="adamw_torch", save_strategy="steps", save_steps=3
)
patient = partial(
    saving,
    eval_strategy="steps",
    eval_steps=1,
    save_steps=1,
    metric_for_best_model="loss",
    callbacks=[hf.EarlyStoppingCallback(5, 100)],
)
newest = partial(hf.trainer_utils.get_last_checkpoint, "out")
RANKS = {"ddp_backend": "gloo", "use_cpu": True}
CASES = {
    "healthy": lambda: healthy(saving),
    "classifier": lambda: sliced(partial(train, gradient_accumulation_steps=3)),
    "tagger": lambda: sliced(partial(train, Tagger, InOrder, gradient_accumulation_steps=2)),
    "language_model": lambda: sliced(partial(train, Llama, gradient_accumulation_steps=2), 8),
    "two_ranks": lambda: sliced(partial(train, Llama, **RANKS), ranks=2),
    "refused": lambda: sliced(train, fidelity="equivalent"),
    "no_offer": lambda: failed(partial(train, _dies_at="evaluation", eval_strategy="epoch")),
    "deepspeed_config": deepspeed_config,
    "resumed_ranks": lambda: resumed(partial(saving, **RANKS), 5, ranks=2),
    "half_written": lambda: resumed(
        saving,
        10,
        {"_typed": newest},
        lambda: Path("out/checkpoint-9/optimizer.pt").write_text(""),
        resume_after=600,
    ),
    "finished": lambda: resumed(partial(saving, max_steps=10, lr_scheduler_type="constant"), "end"),
    "early_stopping": lambda: resumed(patient, 4),
    "smaller_batch": lambda: resumed(
        saving, 10, {"per_device_train_batch_size": 4}, env={"SAFE_TRAIN_BATCH_SIZE": "4"}
    ),
    "other_trial": lambda: resumed(saving, 10, {"dropout": 0.2}),
    "must_be_equivalent": lambda: resumed(saving, 10, fidelity="equivalent"),
    "stored": stored,
}

if __name__ == "__main__":
    main(CASES)
