"""Flags and overrides: each is put where the script's real parser takes it."""

import shlex
import sys

import pytest

from tests.knobs.scripts import plan_of, retried, write

pytestmark = pytest.mark.slow

ARGPARSE = """
import argparse
parser = argparse.ArgumentParser()
{}
args = parser.parse_args()
see(*(value for _, value in sorted(vars(args).items())))
"""
BATCH = 'parser.add_argument("-b", "--batch-size", type=int, default=64)\n'
VERBS = """
verbs = parser.add_subparsers()
fit = verbs.add_parser("fit", aliases=["f"])
fit.add_argument_group("data").add_argument("--batch-size", type=int, default=64)
fit.add_argument("rest", nargs=argparse.REMAINDER)
other = verbs.add_parser("other")
other.add_argument("--batch-size", type=int, default=500)
"""
SHARED = """
common = argparse.ArgumentParser(add_help=False)
common.add_argument("--batch-size", type=int, default=64)
parser.add_subparsers().add_parser("fit", parents=[common])
"""


@pytest.mark.parametrize(
    ("definitions", "typed", "seen"),
    [
        (BATCH, "", "16"),
        (BATCH, "-b 128", "32"),
        (BATCH, "-b128", "32"),
        (BATCH, "--bat=128", "32"),
        (BATCH, "--batch-size 8 -b 128", "32"),
        (BATCH + 'parser.add_argument("seed")', "-b 128 7", "32 7"),
        (BATCH + 'parser.add_argument("rest", nargs=argparse.REMAINDER)', "a b", "16 ['a', 'b']"),
        (BATCH + 'parser.add_argument("rest", nargs="*")', "-- a", "16 ['a']"),
        (BATCH + 'parser.add_subparsers().add_parser("fit")', "fit", "16"),
        (BATCH + "parser.set_defaults(batch_size=128)", "", "32"),
        (BATCH + 'parser.add_argument("--test-batch-size", default=1000)', "", "16 16"),
        (BATCH + 'parser.add_argument("--grad-accum-steps", default=2)', "--grad-accum-steps 3", "16 12"),
        (VERBS, "f x", "16 ['x']"),
        (SHARED, "fit", "16"),
        ('parser.add_argument("epochs")\nparser.add_argument("batch_size")', "64 64", "16 64"),
        ('parser.add_argument("-b", "--base")\nparser.add_argument("--bs", default=64)', "-b 500", "500 16"),
        ('parser.add_argument("--chunk", default=64, help="batch size")', "", "16"),
        ('parser.add_argument("--mb", "--minibatch-size", default=8)', "--mb 64", "16"),
        (BATCH + 'parser.add_argument("--tb", "--test-batch-size", default=4)', "", "16 4"),
        ('ROWS = 64\nparser.add_argument("--batch_size", default=ROWS)', "", "16"),
    ],
)
def test_argparse(lab, definitions, typed, seen):
    assert retried(lab, ARGPARSE.format(definitions), "python", "train.py", *shlex.split(typed))[1] == seen


OTHERS = {
    "a parser that ignores the command line": (
        f"import argparse\nparser = argparse.ArgumentParser()\n{BATCH}see(parser.parse_args([]).batch_size)",
        "",
    ),
    "a flag that the script overwrites": (
        f"import argparse\nparser = argparse.ArgumentParser()\n{BATCH}args = parser.parse_args()\n"
        "args.batch_size = 64\nsee(args.batch_size)",
        "-b 8",
    ),
    "an overwritten flag in a holder of any name": (
        f"import argparse\nparser = argparse.ArgumentParser()\n{BATCH}hp = parser.parse_args()\n"
        "hp.batch_size = 64\nsee(hp.batch_size)",
        "-b 8",
    ),
    "a flag that nothing reads": (
        f"import argparse\nparser = argparse.ArgumentParser()\n{BATCH}parser.parse_args()\n"
        "see(model.fit(batch_size=64))",
        "",
    ),
    "an odd flag that feeds the loader": (
        "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('--rows', default=64)\n"
        "see(DataLoader(train_set, parser.parse_args().rows))",
        "",
    ),
    "absl": (
        """
        from absl import app, flags
        flags.DEFINE_integer("batch_size", 64, "Batch size")
        flags.DEFINE_integer("window_size", 3, "Window")
        app.run(lambda _: see(flags.FLAGS.batch_size))
        """,
        "--window_size 5",
    ),
    "an absl multi-flag": (
        """
        from absl import app, flags
        flags.DEFINE_multi_string("gin_param", [], "")
        app.run(lambda _: see(dict(each.split("=") for each in flags.FLAGS.gin_param)["train.batch_size"]))
        """,
        "--gin_param=max_batches=64 --gin_param=train.batch_size=64",
    ),
    "click": (
        """
        import click
        @click.group()
        def cli(): pass
        @cli.command()
        @click.option("--batch", "size", default=64)
        def fit(size): see(DataLoader(train_set, size))
        @cli.command()
        @click.option("--batch-size", default=500)
        def serve(batch_size): see(batch_size)
        cli()
        """,
        "fit",
    ),
    "Typer": (
        """
        import typer
        def main(name: str, batch_size: int = typer.Option(64, "--rows")): see(batch_size)
        typer.run(main)
        """,
        "x",
    ),
    "a dataclass parser": (
        """
        import argparse, dataclasses
        @dataclasses.dataclass
        class Args:
            batch_size: int = 64
        parser = argparse.ArgumentParser()
        for field in dataclasses.fields(Args):
            parser.add_argument("--opt." + field.name, dest=field.name, default=field.default)
        see(Args(**vars(parser.parse_args())).batch_size)
        """,
        "",
    ),
    "KEY VALUE": ("import sys\nsee(sys.argv[2])", "SOLVER.IMS_PER_BATCH 64 ROI.BATCH_SIZE_PER_IMAGE 512"),
    "by position": (
        "import sys\nbatch_size = int(sys.argv[2]) if sys.argv[2:] else 8\nsee(batch_size)",
        "64 64",
    ),
    "key=value": ("import sys\nsee(sys.argv[2][6:])", "epochs=64 batch=64"),
}


@pytest.mark.parametrize("habit", OTHERS)
def test_other_parsers(lab, habit):
    source, typed = OTHERS[habit]
    assert retried(lab, source, "python", "train.py", *typed.split()) == ["64", "16"]


def test_hydra_gets_an_override_for_the_composed_key(lab):
    files = {
        "train.py": """
            import sys
            class hydra:
                def main(**_): return lambda function: function
            @hydra.main(config_path="conf", config_name="train")
            def main(): see(*sys.argv[1:])
            main()
        """,
        "conf/train.yaml": "defaults:\n  - _self_\n  - data: small\n  - experiment: null\nseed: 1",
        "conf/data/small.yaml": "batch_size: 8",
        "conf/data/large.yaml": "defaults: [small]\nbatch_size: 64",
        "conf/experiment/big.yaml": "# @package _global_\ndefaults:\n  - override /data: large",
    }
    seen = retried(lab, files, "python", "train.py", "experiment=big", "--config-name", "train")
    assert seen[1] == "experiment=big data.batch_size=16 --config-name train"


def test_training_arguments_are_known_without_their_source(lab):
    source = """
        import sys
        HfArgumentParser = TrainingArguments = str
        HfArgumentParser(TrainingArguments)
        see(*sys.argv[1:])
    """
    assert retried(lab, source, "python", "train.py", "--do_train")[1].split() == [
        "--do_train",
        *("--per_device_train_batch_size", "2", "--per_device_eval_batch_size", "2"),
        *("--gradient_accumulation_steps", "4"),
    ]


@pytest.mark.parametrize("value", ["-1", "0.6", "32,64", "auto"])
def test_an_automatic_batch_or_a_sweep_is_not_bound(lab, value):
    plan = plan_of(lab, ARGPARSE.format(BATCH), "python", "train.py", f"--batch-size={value}")
    assert f"is {value}, which is not one whole number" in plan.missing["batch_size"]


@pytest.mark.parametrize(
    ("help", "is_the_batch"),
    [
        ("Batch size", True),
        ("mini-batch size for training", True),
        ("per-GPU batch size (default: 64)", True),
        ("number of images in each batch", True),
        ("size of the batches", True),
        ("batch size for validation", False),
        ("batch size of the tokenizer", False),
        ("batch size multiplier", False),
        ("number of batches", False),
    ],
)
def test_an_option_whose_help_calls_it_the_batch_size(lab, help, is_the_batch):
    chunk = f'parser.add_argument("--chunk", default=64, help="{help}")\n'
    assert ("batch_size" in plan_of(lab, ARGPARSE.format(chunk)).knobs) == is_the_batch
    named = plan_of(lab, ARGPARSE.format(chunk + BATCH)).knobs["batch_size"]
    assert [each.place.flag for each in named.bindings] == ["--batch-size"]


def test_a_flag_is_never_guessed(lab):
    source = "import argparse\nargparse.ArgumentParser().parse_known_args()"
    assert not plan_of(lab, source, "python", "train.py", "-b", "64").knobs


@pytest.mark.parametrize(("help", "seen"), [("Downscaling factor", "0.25"), ("Random scale", None)])
def test_a_scale_flag_is_judged_by_its_help(lab, help, seen):
    source = ARGPARSE.format(f'parser.add_argument("--scale", default=0.5, help="{help}")')
    ladder = "ladder: [{input_scale: 0.5}]"
    if seen:
        assert retried(lab, source, ladder=ladder)[1] == seen
    else:
        assert "input_scale" in plan_of(lab, source, ladder=ladder).missing


def test_a_pair_that_is_left_at_its_default(lab):
    source = ARGPARSE.format('parser.add_argument("--img-size", nargs=2, type=int, default=[480, 640])')
    assert retried(lab, source, ladder="ladder: [{input_scale: 0.5}]")[1] == "[224, 320]"


def test_a_config_comes_before_a_default_and_after_a_typed_flag(lab):
    files = {
        "train.py": ARGPARSE.format(BATCH + 'parser.add_argument("--config", default="a.yaml")'),
        "a.yaml": "_base_: base.yaml\nval: {batch_size: 256}\nroi: {batch_size_per_image: 512}",
        "base.yaml": "train: {batch_size: 32}",
    }
    knob = plan_of(lab, files).knobs["batch_size"]
    assert [each.place.key for each in knob.bindings] == ["train.batch_size", "val.batch_size"]
    knob = plan_of(lab, files, "python", "train.py", "-b", "8").knobs["batch_size"]
    assert (knob.start, knob.fallbacks[0][0].place.key) == (8, "train.batch_size")


def test_an_ignored_flag_gives_way_to_the_config(lab):
    source = """
        import json, sys
        size = json.load(open(sys.argv[1]))["optimization"]["batch_size"]
        print(size)
        if size > 32:
            sys.exit(f"ResourceExhaustedError: OOM when allocating tensor with shape[{size},9]")
    """
    write(lab, {"train.py": source, "job.json": '{"optimization": {"batch_size": 64}}'})
    result = lab.run("--", sys.executable, "train.py", "job.json", "--batch_size", "64")
    assert (result.code, result.out.split()[:2]) == (0, ["64", "64"])


def test_an_earlier_run_s_output_is_no_config(lab):
    files = {"train.py": "open('used.json', 'w')", "used.json": '{"batch_size": 8}', "r.json": '{"bs": 8}'}
    assert not plan_of(lab, files, "python", "train.py", "--output", "r.json").knobs


def test_darknet_gets_more_subdivisions_and_keeps_its_batch(lab):
    files = {"yolo.cfg": "[net]\nbatch=64\nsubdivisions=4\nmax_batches=9\n[conv]\nbatch_normalize=1"}
    knobs = plan_of(lab, files, "./darknet", "detector", "train", "yolo.cfg").knobs
    assert (knobs["batch_size"].bindings, knobs["batch_size"].start) == ((), 16)
    assert [(each.place.key, each.original) for each in knobs["accumulation"].bindings] == [
        ("net.subdivisions", "4")
    ]
