"""Values in Python source: found with no ladder's help, and changed with their decoys left alone."""

import re

import pytest

from tests.knobs.scripts import QUARTER, plan_of, retried

pytestmark = pytest.mark.slow

HABITS = {
    "module constant": (
        """
        BATCH_SIZE, MAX_BATCHES, BATCH_SIZE_PER_IMAGE, hidden = 64, 64, 64, 64
        see(BATCH_SIZE, MAX_BATCHES, BATCH_SIZE_PER_IMAGE, hidden)
        """,
        "16 64 64 64",
    ),
    "local, beside a function that never runs": (
        """
        def benchmark():
            batch_size = 512
            return DataLoader(train_set, batch_size)
        def main():
            batch_size: int = 2 ** 6
            see(batch_size)
        if __name__ == "__main__":
            main()
        """,
        "16",
    ),
    "the later of two assignments": ("batch_size = 8\nbatch_size = 64\nsee(batch_size)", "16"),
    "not the one for debugging": ("debug = False\nbs = 64\nif debug:\n    bs = 2\nsee(bs)", "16"),
    "a subclass, not its base": (
        """
        class Config:
            IMAGES_PER_GPU = 128
            def __init__(self):
                self.BATCH_SIZE = self.IMAGES_PER_GPU * self.GPU_COUNT
        class Shapes(Config):
            IMAGES_PER_GPU, GPU_COUNT = 64, 1
        see(Shapes().BATCH_SIZE, Config.IMAGES_PER_GPU)
        """,
        "16 128",
    ),
    "dataclass": (
        """
        from dataclasses import dataclass, field
        @dataclass
        class Options:
            batch_size: int = field(default=64)
            eval_batch_size: int = 8
        options = Options()
        see(options.batch_size, options.eval_batch_size)
        """,
        "16 8",
    ),
    "a constructor's argument, not the default": (
        """
        from dataclasses import dataclass
        @dataclass
        class Options:
            batch_size: int = 32
        see(Options(batch_size=64).batch_size)
        """,
        "16",
    ),
    "dict entries": (
        """
        config = {"train": {"batch_size": 64}, "test": dict(batch_size=256), "batch_normalize": 64}
        see(config["train"]["batch_size"], config["test"]["batch_size"], config["batch_normalize"])
        """,
        "16 16 64",
    ),
    "unpacked dict": ('params = {"batch_size": 64}\nsee(DataLoader(train_set, **params))', "16"),
    "a dict that is unpacked over a default": (
        'def train(batch_size=8):\n    see(batch_size)\nconfig = {"batch_size": 64}\ntrain(**config)',
        "16",
    ),
    "Lightning's hyperparameters": (
        """
        import types
        class Data:
            def __init__(self, batch_size=64):
                self.hparams = types.SimpleNamespace(**{k: v for k, v in locals().items() if k != "self"})
            def loader(self):
                return DataLoader(train_set, self.hparams.batch_size)
        see(Data().loader())
        """,
        "16",
    ),
    "function default": (
        "def train(epochs=64, batch_size=64):\n    see(epochs, batch_size)\ntrain()",
        "64 16",
    ),
    "through a helper, by position": (
        """
        def load(data, size=1000):
            return DataLoader(data, batch_size=size)
        see(load(train_set, 64), load(val_set, 128))
        """,
        "16 16",
    ),
    "fit, beside an unused constant and a dataset's map": (
        """
        BATCH_SIZE = 100
        see(model.fit(batch_size=64), model.evaluate(batch_size=512), model.map(batch_size=1000))
        """,
        "16 16 1000",
    ),
    "batch": ("see(train_set.batch(64), val_set.batch(4))", "16 4"),
    "an odd name that only feeds the loader": ("B = 64\nsee(DataLoader(train_set, B), 640 // B)", "16 40"),
    "for each replica": ("replicas = 2\nbatch_size = 64 * replicas\nsee(train_set.batch(batch_size))", "32"),
    "a micro-batch, from which the script derives its accumulation": (
        """
        batch_size, micro_batch_size = 256, 64
        accumulation_steps = batch_size // micro_batch_size
        see(batch_size, DataLoader(train_set, micro_batch_size), accumulation_steps)
        """,
        "256 16 16",
    ),
    "the script's own accumulation": (
        "BATCH_SIZE = 64\nACCUM_STEPS = 2\nsee(BATCH_SIZE, ACCUM_STEPS)",
        "16 8",
    ),
    "imported module": (
        {
            "train.py": "from core.config import cfg\nsee(cfg.TRAIN.BATCH_SIZE, cfg.TEST.BATCH_SIZE)",
            "core/config.py": """
                from types import SimpleNamespace as Node
                cfg = __C = Node(TRAIN=Node(), TEST=Node())
                __C.TRAIN.BATCH_SIZE = 64
                __C.TEST.BATCH_SIZE = 2
                if __name__ == "__main__":
                    __C.TRAIN.BATCH_SIZE = 3
            """,
        },
        "16 2",
    ),
    "constant of a module": (
        {"train.py": "import settings as s\nsee(s.BATCH_SIZE)", "settings.py": "BATCH_SIZE = 64"},
        "16",
    ),
    "environment default": ('import os\nsee(int(os.environ.get("TRAIN_BS", "64")))', "16"),
    "our own variable": ('import os\nsee(int(os.getenv("SAFE_TRAIN_BATCH_SIZE") or 64))', "16"),
    "config that the source names": (
        {
            "train.py": """
                import json, os
                here = os.path.dirname(__file__)
                config = json.load(open(os.path.join(here, "conf", "a.json")))
                see(config.get("batch_size", 8))
            """,
            "conf/a.json": '{"batch_size": 64}',
        },
        "16",
    ),
}


@pytest.mark.parametrize("habit", HABITS)
def test_the_batch_is_found_and_changed(lab, habit):
    files, seen = HABITS[habit]
    assert retried(lab, files)[1] == seen


@pytest.mark.parametrize(
    "source",
    [
        "N = 1000\ndata = range(N)\nmodel.fit(data, batch_size=N)",
        "max_batches, batch_normalize, BATCH_SIZE_PER_IMAGE = 9, 9, 9\nprint(max_batches, batch_normalize)",
        "model.fit(x, y)\nmodel.evaluate(x, y, batch_size=256)",
        "batch = 1\nwhile batch < 9:\n    batch += 1",
        "for batch_size in (32, 64):\n    model.fit(x, y, batch_size=batch_size)",
        "batch_size = None\nmodel.fit(x, y, batch_size=batch_size)",
        "BATCH_SIZE = 64\nprint('unused')",
        "BATCH = 48\nstep(x[:BATCH])\npreview = data.batch(9)",
        "fit(net, loader, 10)",
        "config = yaml.safe_load(open(name))\nmodel.fit(batch_size=config.get('batch_size', 32))",
    ],
)
def test_a_decoy_alone_binds_nothing(lab, source):
    plan = plan_of(lab, source)
    assert not plan.knobs
    assert "`knobs: {batch_size: {" in plan.missing["batch_size"]


@pytest.mark.parametrize("source", ["bs = 8 if model is None else 64", "bs = 8\nif model:\n    bs = 64"])
def test_one_name_with_two_values_is_settled_by_its_start(lab, source):
    source += "\nsee(bs)"
    line = re.search("`(knobs:[^`]*start: 64[^`]*)`", plan_of(lab, source).missing["batch_size"])[1]
    assert retried(lab, source, ladder=f"{line}\n{QUARTER}") == ["64", "16"]


def test_an_ambiguous_batch_offers_yaml_that_settles_it(lab):
    source = """
        gen_batch, critic_batch = 64, 128
        see(DataLoader(model, gen_batch), DataLoader(model, critic_batch))
    """
    advice = plan_of(lab, source).missing["batch_size"]
    assert "train.py:2 gen_batch, which is 64" in advice
    _, second = re.findall("`(.*?)`", advice)
    assert retried(lab, source, ladder=f"{second}\n{QUARTER}")[1] == "64 32"


@pytest.mark.parametrize(
    ("source", "seen"),
    [
        (
            "IMG_SIZE, input_size, scale = (640, 480), 784, 0.5\nsee(IMG_SIZE, input_size, scale)",
            "(320, 224) 784 0.5",
        ),
        ("crop_size = '513,513'\nsee(crop_size)", "256,256"),
        ("input_scale, img_size = 0.8, 512\nsee(input_scale, img_size)", "0.4 512"),
        (
            """
            H, W = 512, 512
            def resize(target_height, target_width): return target_height, target_width
            def load(H=512, W=512): return resize(target_height=H, target_width=W)
            see(H, W, *load())
            """,
            "256 256 256 256",
        ),
    ],
)
def test_the_input_scale_is_found(lab, source, seen):
    assert retried(lab, source, ladder="ladder: [{input_scale: 0.5}]")[1] == seen


def test_the_input_scale_is_left_out_unless_the_ladder_changes_it(lab):
    assert list(plan_of(lab, "batch_size, img_size = 8, 224\nprint(batch_size, img_size)").knobs) == [
        "batch_size"
    ]
