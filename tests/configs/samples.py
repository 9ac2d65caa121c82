"""A config in each format, with decoys. «» marks the values that are to change."""

from dataclasses import dataclass


@dataclass
class Sample:
    name: str
    batch: str
    size: str
    template: str

    def text(self, batch="32", height="480", width="640"):
        marks = {"«32»": batch, "«480»": height, "«640»": width}
        text = self.template
        for mark, value in marks.items():
            text = text.replace(mark, value)
        return text


SAMPLES = [
    Sample(
        "job.json",
        "train.batch_size",
        "data.size",
        """// "batch_size": 32, café
{"note": "http://x/\\"batch_size\\": 32", "batch_size": 32, /* "train": {"batch_size": 32} */
 "train": {"lr": 1e-3, "batch_size":«32», "batches": 32.0,},
 "data": {"size": [«480», // 480
   «640»], "crops": [{"size": [480, 640]}]}}
""",
    ),
    Sample(
        "job.yaml",
        "train.batch_size",
        "data.size",
        """# batch_size: 32, café
note: |
  train:
    batch_size: 32
train: {lr: 1e-3, on: yes, batch_size: !!int «32», id: 032}
data:
  batch_size: 32
  loader: !new:pkg.Loader {size: [480, 640]}
  size:
    - «480»  # 480
    - "«640»"
""",
    ),
    Sample(
        "job.toml",
        "train.batch_size",
        "data.stages.1.size",
        '''# batch_size = 32, café
note = """
[train]
batch_size = 32
"""
when = 2020-01-01 10:00:32
[train]
lr = 1e-3
"batch_size" = «32» # 32
eval.batch_size = 32
[[data.stages]]
size = [480, 640]
[[data.stages]]
size = [
  «480», «640»,
]
''',
    ),
    Sample(
        "job.ini",
        "train.batch size",
        "data.size",
        """; batch size = 32, café
[DEFAULT]
batch size = 32
[train]
note = see
  batch size: 32
batch size : «32» ; 32
[data]
size = "«480»,«640»"
""",
    ),
    Sample(
        "yolo.cfg",
        "net.batch",
        "net.size",
        """[net]
# batch=32, café
batch=«32»
max_batches=32
size=«480»,«640»

[convolutional]
batch_normalize=32
size=480
""",
    ),
    Sample(
        "job.gin",
        "train/fit.batch_size",
        "load.size",
        """# train/fit.batch_size = 32, café
import pkg.models
fit.batch_size = 32
train/fit.batch_size = \\
    «32»
fit.model = @pkg.Model()
fit.steps = {'batch_size': 32, 'lr': %LR}
load:
  size = («480», «640»)
size = (480, 640)
""",
    ),
    Sample(
        "pipeline.config",
        "train_config.batch_size",
        "model.resizer.size",
        """# batch_size: 32, café
model { name: "batch_size: 32" 'x' kind: FIXED
  resizer < size: [«480», «640»] >
  [pkg.extension] { batch_size: 32 }
}
train_config: {
  batch_size: «32»; lr: .04f
}
eval_config { batch_size: 32 }
""",
    ),
    Sample(
        "job_config.py",
        "params.train.batch_size",
        "steps.1.size",
        """# batch_size = 32
batch_size = 32
params = {"café": "batch_size=32", "train": dict(lr=1e-3, batch_size=«32», limit=2 * 32)}
steps = [dict(size=(480, 640)), dict(type="Resize", size=(«480», «640»))]
""",
    ),
]
