"""Each preset on a small script that takes its settings the way the real program does."""

import json

import pytest

from launcher.ladder.load import load_ladder, preset_names
from tests.lab import PYTHON

pytestmark = pytest.mark.slow

SLEAP_JOB = {
    "data": {"preprocessing": {"input_scaling": 1.0}},
    "model": {"backbone": {"unet": {"max_stride": 32, "output_stride": 4}}},
    "optimization": {"batch_size": 4, "batches_per_epoch": 4, "augmentation_config": {"scale_max": 1.0}},
}
SLEAP = """
    path = sys.argv[1]
    if not os.path.exists(path):
        path = os.path.join("env/lib/python3.7/site-packages/sleap/training_profiles", path)
    job = json.load(open(os.path.join(path, "training_config.json") if os.path.isdir(path) else path))
    batch, scale = job["optimization"].pop("batch_size"), job["data"]["preprocessing"]["input_scaling"]
    stride = job["model"]["backbone"]["unet"]["max_stride"]
    assert job["optimization"] == {"batches_per_epoch": 4, "augmentation_config": {"scale_max": 1.0}}
    print(batch, scale, stride)
    sys.exit(OOM if stride != 16 else 0)
"""


def lines(result):
    return result.out.splitlines()


@pytest.mark.parametrize("name", preset_names())
def test_every_preset_can_be_extended(lab, name):
    lab.ladder(f"extends: {name}\nhang_grace: 5m")
    ladder = load_ladder(None, lab.folder)
    assert ladder.rungs
    assert ladder.rungs == load_ladder(name, lab.folder).rungs


@pytest.mark.parametrize(
    ("word", "file"),
    [
        ("job.json", "job.json"),
        ("models/old", "models/old/training_config.json"),
        ("baseline.json", "env/lib/python3.7/site-packages/sleap/training_profiles/baseline.json"),
    ],
)
def test_sleap_lowers_the_batch_then_the_scale_then_the_stride(lab, word, file):
    path = lab.write(file, json.dumps(SLEAP_JOB))
    lab.job(SLEAP)
    lab.write("env/bin/sleap-train", f'#!/bin/sh\nexec "{PYTHON}" train.py "$@"').chmod(0o755)
    result = lab.run("--ladder", "sleap", "--", "env/bin/sleap-train", word, "labels.slp")
    assert lines(result) == ["4 1.0 32", "2 1.0 32", "1 1.0 32", "1 0.75 32", "1 0.5 32", "1 0.5 16"]
    assert json.loads(path.read_text()) == SLEAP_JOB


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("config.yaml", ["4 8 0.5", "2 2 0.5", "1 1 0.5", "1 1 0.375"]),
        ("--config-dir=. --config-name=config", ["4 8 0.5", "2 2 0.5", "1 1 0.5", "1 1 0.375"]),
        ("config.yaml trainer_config.train_data_loader.batch_size=2", ["2 8 0.5", "1 1 0.5", "1 1 0.375"]),
    ],
)
def test_sleap_nn(lab, words, expected):
    lab.write(
        "config.yaml",
        """
        data_config: {preprocessing: {scale: 0.5}}
        trainer_config:
          train_data_loader: {batch_size: 4}
          val_data_loader: {batch_size: 8}
        """,
    )
    job = lab.job("""
        import yaml
        config = yaml.safe_load(open("config.yaml" if "=" in sys.argv[2] else sys.argv[2]))
        loaders, scale = config["trainer_config"], config["data_config"]["preprocessing"]["scale"]
        for word in filter(lambda word: word.startswith("trainer"), sys.argv):
            loaders[word.split(".")[1]]["batch_size"] = word.partition("=")[2]
        print(*(loader["batch_size"] for loader in loaders.values()), scale)
        sys.exit(OOM if scale == 0.5 else 0)
    """)
    assert lines(lab.run("--ladder", "sleap-nn", "--", *job, "train", *words.split())) == expected


@pytest.mark.parametrize(
    ("train_params", "flags", "expected"),
    [
        ({}, [], ["64 64 1", "32 32 1", "16 16 1"]),
        ({}, ["--batch_size_per_gpu=32"], ["32 32 1", "16 16 1"]),
        ({"batch_size_per_gpu": 32}, [], ["32 64 1", "16 16 1"]),
    ],
)
def test_openseq2seq_gets_back_into_its_log_folder(lab, train_params, flags, expected):
    lab.write(
        "toy.py",
        f"""
        base_params = {{"batch_size_per_gpu": 64, "num_units": 64}}
        train_params = {train_params}
        eval_params = {{}}
        infer_params = {{"batch_size_per_gpu": 1}}
        """,
    )
    job = lab.job("""
        import runpy
        given = dict(word[2:].partition("=")[::2] for word in sys.argv[1:])
        config, key = runpy.run_path(given["config_file"]), "batch_size_per_gpu"
        assert not os.path.exists("logs") or {"continue_learning", "no_dir_check"} <= set(given)
        os.makedirs("logs", exist_ok=True)
        base = int(given.get(key, config["base_params"][key]))
        batches = [config[f"{mode}_params"].get(key, base) for mode in ("train", "eval", "infer")]
        print(*batches)
        sys.exit(OOM if batches[0] > 16 else 0)
    """)
    assert lines(lab.run("--ladder", "openseq2seq", "--", *job, "--config_file=toy.py", *flags)) == expected


def test_gp_vae_stops_at_a_batch_of_two(lab):
    job = lab.job("print(*sys.argv[1:]); sys.exit(OOM.replace('7', str(99 - ATTEMPT)))")
    result = lab.run("--ladder", "gp-vae", "--", *job, "--window_size=24")
    assert lines(result) == [
        "--window_size=24",
        *(f"--window_size=24 --batch_size {2**n}" for n in range(5, 0, -1)),
    ]


def test_rafiki_fixes_the_knob_after_a_pause_and_keeps_to_its_card(lab):
    lab.cards("8192", "4096")
    job = lab.job("""
        print(os.environ["CUDA_VISIBLE_DEVICES"], *sys.argv[1:])
        sys.exit(OOM if ATTEMPT == 1 else 0)
    """)
    result = lab.run("--ladder", "rafiki", "--", *job, env={"CUDA_VISIBLE_DEVICES": "1"})
    assert lines(result) == ["1", "1 --batch_size 64"]
    assert "Waiting 5s" in result.err


def test_deeplab_shrinks_every_copy_of_the_size_and_keeps_the_best_weights(lab):
    job = lab.job("""
        batch_size = 24
        H, W = 512, 512
        def crop(H=512, W=512, img_height=800):
            return H, W, img_height
        assert crop() == (H, W, 800)
        print(batch_size, H, W)
        announce("top_weights.h5", ATTEMPT)
        sys.exit(OOM.replace("7,7", "%d,%d" % (batch_size, H)) if H > 384 else 0)
    """)
    result = lab.run("--ladder", "deeplabv3plus", "--", *job)
    assert lines(result) == ["24 512 512", "12 512 512", "6 512 512", "4 512 512", "4 384 384"]
    assert next(lab.home.rglob("attempt-1-checkpoints/top_weights.h5")).read_text() == "1"


def test_huggingface_keeps_the_effective_batch_and_checkpoints_last(lab):
    job = lab.job("""
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--per_device_train_batch_size", default=8)
        parser.add_argument("--per_device_eval_batch_size", default=8)
        parser.add_argument("--gradient_accumulation_steps", default=1)
        parser.add_argument("--gradient_checkpointing", nargs="?", default="false")
        args = parser.parse_args()
        print(*vars(args).values())
        sys.exit(OOM if args.gradient_checkpointing == "false" else 0)
    """)
    result = lab.run("--ladder", "huggingface", "--", *job, "--per_device_train_batch_size", 4)
    assert lines(result) == ["4 8 1 false", "2 2 2 false", "1 1 4 false", "1 1 4 true"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (
            "batch=2 scale=0.5",
            ["batch=1 scale=0.5", "batch=1 scale=0.5 imgsz=480", "batch=1 scale=0.5 imgsz=320"],
        ),
        ("batch=0.7 imgsz=32", [f"batch={size} imgsz=32" for size in (8, 4)]),
        ("batch=1 imgsz=416", ["batch=1 imgsz=288", "batch=1 imgsz=192"]),
    ],
)
def test_ultralytics(lab, given, expected):
    job = lab.job("print(*sys.argv[2:]); sys.exit(OOM)")
    assert lines(lab.run("--ladder", "ultralytics", "--", *job, "train", *given.split())) == [
        given,
        *expected,
    ]


def test_ultralytics_keeps_an_image_for_each_card(lab):
    lab.cards("8192", "8192", "8192")
    job = lab.job("print(sys.argv[2]); sys.exit(OOM)")
    result = lab.run("--ladder", "ultralytics", "--", *job, "train", "batch=8", "device=0,1", "imgsz=32")
    assert (lines(result), result.each("gpus")[0]) == (["batch=8", "batch=4", "batch=2"], ["0", "1"])
