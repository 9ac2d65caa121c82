import json
import os
import re
from itertools import product
from pathlib import Path

import pytest

from tests.lab import PYTHON, ROOT, eventually
from tests.morning.browser import browse

pytestmark = pytest.mark.slow
TRAIN = """
    if (option("--lr"), option("--seed"), ATTEMPT) == ("0.003", "6", 1):
        sys.exit(OOM)
    os.makedirs(option("--out"))
    announce(option("--out") + "/model", os.environ["CUDA_VISIBLE_DEVICES"])
    while len(os.listdir("models")) < 4:
        time.sleep(0.1)
"""


def test_the_readmes_grid_runs_on_four_cards_and_a_browser_shows_its_tables(lab, queue):
    lab.cards(*["4096"] * 4)
    lab.ladder("ladder: [{args: [--lean]}]")
    lab.job(TRAIN)
    lab.job("announce(sys.argv[1] + '/score', open(sys.argv[1] + '/model').read())", "evaluate.py")
    (example,) = [
        text
        for text in re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
        if "--grid" in text
    ]
    path = os.pathsep.join([str(Path(PYTHON).parent), lab.env["PATH"]])
    shell = lab.spawn(["sh", "-ec", example], env={"PATH": path})
    lab.adopt(int(eventually(lambda: re.search(rb"background \(pid (\d+)", shell.stderr.readline()))[1]))
    assert shell.wait(550) == 0, shell.stderr.read()

    grid = [*product(["0.1", "0.03", "0.01", "0.003"], "123456")]
    scores = {path.parent.name: path.read_text() for path in lab.folder.glob("models/*/score")}
    assert (set(scores), set(scores.values())) == ({f"{lr}-{seed}" for lr, seed in grid}, set("0123"))
    jobs = queue.jobs()
    assert all(first["ended"] <= then["started"] for first, then in zip(jobs[:24], jobs[24:], strict=True))
    found = browse(lab, (lab.folder / "night.html").read_text("utf-8"))
    assert found["first"].startswith("Sweep train (jobs 1-24) has mixed settings")
    assert "Job 24 ran with --lean (changed)." in found["first"]
    expected = [[str(n), *values, "Finished", "exact"] for n, values in enumerate(grid * 2, 1)]
    expected[23][3:] = ["Finished, changed", "changed"]
    assert [[row[:5] for row in table] for table in found["sweeps"]] == [expected[:24], expected[24:]]
    assert all(re.fullmatch(r"[\d. ms]+s|\d+m", row[5]) for table in found["sweeps"] for row in table)
    assert (found["articles"], found["overflow"], found["dead_links"]) == (1, 0, [])


def test_a_value_stays_one_argument_and_a_secret_one_is_not_shown(lab, queue):
    values = ["a b", "$(touch ran); '", "<b>,x"]
    command = lab.job("json.dump(sys.argv[1:], open(os.environ['SAFE_TRAIN_RUN'] + '.json', 'w'))")
    grids = ["--grid", 'v=a b,$(touch ran); \',"<b>,x"', "--grid", "t=hunter2hunter2"]
    assert queue("add", *grids, "--", *command, "{v}", "--token", "{t}").out.split() == ["1", "2", "3"]
    assert queue("run").code == 0
    seen = [json.loads((lab.folder / f"{job['run']}.json").read_text()) for job in queue.jobs()]
    assert (seen, (lab.folder / "ran").exists()) == (
        [[v, "--token", "hunter2hunter2"] for v in values],
        False,
    )
    assert not any(b"hunter2" in path.read_bytes() for path in lab.home.rglob("*") if path.is_file())


def test_once_one_job_needs_the_larger_card_its_siblings_wait_for_it_and_others_work_on(lab, queue):
    lab.cards("4096", "16384")
    lab.ladder("ladder: [{batch_size: 16}]")
    body = """
        if os.environ["CUDA_VISIBLE_DEVICES"] == "0" and option("--batch-size") == "64":
            sys.exit(OOM)
        await_file("go")
    """
    queue("add", "--grid", "seed=1,2,3,4", "--", *lab.job(body), "--batch-size", 64, "--seed", "{seed}")
    queue.add("announce('go', os.environ['CUDA_VISIBLE_DEVICES'])")
    assert (queue("run").code, lab.wait_for("go")) == (0, "0")
    attempts = [queue.record(number)["attempts"] for number in (1, 2, 3, 4)]
    assert [[each["gpus"] for each in job] for job in attempts] == [[["1"]], [["0"], ["1"]], [["1"]], [["1"]]]
    assert not any(each["settings"] for job in attempts for each in job)
