"""Puts made-up runs on record."""

import json
import os
import time
from datetime import datetime

from launcher.model.failure import Kind
from launcher.model.run import Attempt, CardUse, Run
from launcher.model.settings import Settings
from launcher.record.document import to_document

HOUR, DAY = 3600, 86400
HOSTILE = (
    "</pre></title></svg></details><script>document.body.dataset.ran=1</script>"
    '<img src=x onerror="document.body.dataset.ran=1">\'"&amp; $(touch ran) \x1b[2J\x1b]0;t\x07\u202e\udcff'
)
SLICED = {
    "remedy": "micro_batches",
    "value": 4,
    "fidelity": "equivalent",
    "phase": "training",
    "step": 12,
    "say": "Dropout drew other masks.",
}


def ago(seconds):
    return datetime.fromtimestamp(time.time() - seconds).astimezone().isoformat(timespec="milliseconds")


def make_run(run_id="r1", kinds=("none",), began=HOUR, each=600, settings=None, recoveries=None, **fields):
    """Its attempts follow one another, and the last has the settings. A kind of None is still running."""
    attempts = [
        Attempt(
            number=index + 1,
            settings={},
            position=Settings(),
            command=["python", "train.py"],
            changes=[],
            gpus=["0"],
            cards=[CardUse("0", "GPU-0", "Card", 2**33, 2**33, 2**32, [(0, 100), (int(each / 2), 4096)])],
            log=None,
            started=ago(began - index * each),
            ended=kind and ago(began - (index + 1) * each),
            exit_code=kind and int(kind != "none"),
            kind=kind and Kind(kind),
            evidence=[f"a line about {kind}"] * (kind not in (None, "none")),
        )
        for index, kind in enumerate(kinds)
    ]
    if settings:
        attempts[-1].settings = settings
    if recoveries:
        attempts[-1].recoveries = recoveries
    last = attempts[-1] if attempts and fields.get("status") != "running" else None
    ending = {}
    if last and last.ended:
        status = "failed" if last.exit_code else "succeeded"
        ending = {"status": status, "exit_code": last.exit_code, "ended": last.ended}
    basics = {"command": ["python", f"{run_id}.py"], "folder": "/lab", "ladder": "default", "host": "node9"}
    return Run(
        id=run_id,
        started=ago(began),
        attempts=attempts,
        **basics | {"pid": 1, "version": "0"} | ending | fields,
    )


def shelve(home, run, written=None, label=None):
    """Returns the run's folder. The record is dated `written` seconds ago, or at the run's end."""
    folder = home / "runs" / run.id
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "draft").write_text(json.dumps(to_document(run)), encoding="utf-8")
    if label:
        (folder / "job.json").write_text(json.dumps({"format": 1, **vars(label)}))
    moment = time.time() - (written or 0)
    if run.ended and written is None:
        moment = datetime.fromisoformat(run.ended).timestamp()
    os.utime(folder / "draft", (moment, moment))
    (folder / "draft").replace(folder / "record.json")
    return folder
