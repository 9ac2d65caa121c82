"""What a run says of itself is true. The jobs are real PyTorch, and so are their failures."""

import json
import textwrap
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

# A pass of 32 examples does not fit on the simulated card, and one of 16 does.
HEAD = """
import argparse, json, os, sys, time, torch
parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=32)
{flags}
args = parser.parse_args()
torch.manual_seed(0)
torch.set_default_device("cuda")

class Net(torch.nn.Module):
    def __init__(self, norm):
        super().__init__()
        self.inner, self.norm = torch.nn.Linear(4, 4), norm
    def forward(self, x, width=1):
        wide = torch.ones(len(x), int(1_800_000 * width))
        return self.norm(self.inner(x)) * wide[:, :1]

def train(batch, passes=1, lr=0.1, norm=torch.nn.Identity(), steps=3, after=lambda model: None, width=1):
    model = Net(norm)
    optimiser = torch.optim.SGD(model.parameters(), lr=lr)
    for step in range(steps):
        for _ in range(passes):
            (model(torch.ones(batch, 4), width).mean() / passes).backward()
        optimiser.step()
        optimiser.zero_grad()
        after(model)
    return model
"""
ACCUMULATES = 'parser.add_argument("--gradient-accumulation-steps", type=int, default=1)'
BOTH = "args.batch_size, args.gradient_accumulation_steps"


def run(lab, body, *arguments, flags=""):
    lab.ladder("ladder: [{batch_size: halve, repeat: true}]")
    lab.write("train.py", HEAD.format(flags=flags) + textwrap.dedent(body))
    return lab.run("--", lab.cuda("200"), "train.py", *arguments)


ACCUMULATIONS = {
    "kept": (f"train({BOTH})", "equivalent", "effective batch of 32 was kept"),
    "derived rate": (f"train({BOTH}, lr=args.batch_size / 320)", "changed", "rate was 0.05, not 0.1"),
    "overridden": ("train(args.batch_size, 1)", "changed", "each update saw 16 examples, not 32"),
}


@pytest.mark.parametrize(("body", "fidelity", "said"), ACCUMULATIONS.values(), ids=ACCUMULATIONS)
def test_fidelity_follows_what_the_job_did(lab, body, fidelity, said):
    result = run(lab, body, flags=ACCUMULATES)
    assert (result.code, result.record["fidelity"]) == (0, fidelity), result.err
    assert said in result.err
    assert "statistics" not in result.err


def test_a_script_that_reloads_its_own_checkpoint_is_changed_and_its_files_are_kept(lab):
    result = run(
        lab,
        """
        if os.path.exists("../far/state"):
            torch.load("../far/state")
        os.makedirs("../far", exist_ok=True)
        train(2, after=lambda model: torch.save(model.state_dict(), "../far/state"))
        json.dump(args.batch_size, open("score.json", "w"))
        print(args.batch_size, file=open("rows.csv", "a"))
        train(args.batch_size)
        """,
    )
    copies = {path.name: path for path in Path(result.record["protected"][0]).rglob("*") if path.is_file()}
    assert set(copies) == {"state", "score.json"}
    assert json.loads(copies["score.json"].read_text()) == 32
    assert "The script loaded state, which an earlier attempt had saved" in result.err
    assert "Several attempts added to rows.csv" in lab.run("show").out
    assert "2 examples, not 2" not in result.err


def test_a_finished_training_is_never_redone_for_its_evaluation(lab):
    result = run(
        lab,
        """
        model = train(args.batch_size, width=0.1)
        torch.save(model.state_dict(), "model.pt")
        with torch.no_grad():
            model.eval()(torch.ones(99, 4))
        """,
    )
    assert (result.code, result.each("phase")) == (1, ["evaluation"])
    assert f"The training had finished before the failure. It saved {lab.folder}/model.pt" in result.err
    assert "may not fit" not in result.err


def test_a_batch_that_is_not_the_cause_is_given_up_and_the_line_is_named(lab):
    result = run(lab, "size = args.batch_size\ntorch.ones(90_000_000)\ntrain(size)\n")
    assert len(result.record["attempts"]) == 3
    assert f"at train.py:{HEAD.count(chr(10)) + 1}" in result.err
    assert "may not fit" not in result.err


def test_batch_statistics_keep_two_examples(lab):
    result = run(
        lab,
        "train(args.batch_size, norm=torch.nn.BatchNorm1d(4), width=20)",
        *("--batch-size", "4"),
    )
    assert (result.code, result.each("settings")[-1]) == (1, {"batch_size": 2})
    assert "statistics over the batch" in lab.run("show").out


def test_a_leak_is_named(lab):
    result = run(
        lab,
        """
        kept = []
        train(args.batch_size, width=0.001, steps=999, after=lambda _: kept.append(torch.ones(800_000)))
        """,
    )
    assert len(result.record["attempts"]) == 2
    assert "which is a leak" in result.err


def test_a_wrong_call_to_a_function_that_we_wrap_is_the_scripts_own_bug(lab):
    result = run(lab, "torch.ones(1, requires_grad=True).backward(1, 2, 3, 4, 5, 6)")
    assert (result.code, result.each("kind")) == (1, ["other"])
