"""A job that uses the host's memory on every step. The cards are simulated, and the jobs sleep."""

import json
import re

import pytest

from tests.lab import eventually

pytestmark = pytest.mark.slow

# The job says how long it is. It ends early if its batch is lowered, or on request.
LOOP = """
batch_size, steps = int(option("--batch-size")), int(option("--max-steps"))
step = prepare(batch_size)
if "--tags" in sys.argv:
    sys.modules["safe_train_inside.observer.progress"].progress.began = time.time() - 3600
for number in range(1, steps + 1):
    step()
    print("step %d/%d" % (number, steps))
    if batch_size == 1 or os.path.exists("enough"):
        break
    time.sleep(0.2)
"""
TENSORFLOW = """
import tensorflow as tf

def prepare(batch_size):
    held = tf.fill([batch_size, 400, 2**18], 1.0)
    weight, optimiser = tf.Variable(1.0), tf.keras.optimizers.SGD()

    def step():
        with tf.GradientTape() as tape:
            loss = weight * 2
        optimiser.apply_gradients([(tape.gradient(loss, weight), weight)])
        return held

    return step
"""
PYTORCH = """
import torch

def prepare(batch_size):
    model = torch.nn.Linear(8, 1).cuda()
    optimiser = torch.optim.SGD(model.parameters(), 0.1)

    def step():
        torch.zeros(batch_size, 60, 2**18, device="cuda")
        model(torch.ones(batch_size, 8, device="cuda")).sum().backward()
        optimiser.step()

    return step
"""
# Stands in for JAX, which has no card here: it shows no steps but its bar.
BAR_ONLY = """
def prepare(batch_size):
    send("Offer", remedy="unified_memory")
    if "unified_memory" in job_config().settings:
        send("Applied", remedy="unified_memory", value=3)
    elif batch_size > int(os.environ.get("FITS", 1)):
        sys.exit(OOM)
    return lambda: None
"""
WEEK = 3_000_000


@pytest.fixture(params=["pytorch", pytest.param("tensorflow", marks=pytest.mark.tensorflow)])
def command(lab, request):
    if request.param == "pytorch":
        return ["--", lab.cuda("100"), lab.job(PYTORCH + LOOP)[1], "--batch-size", 2]
    lab.cards("1024")
    return ["--", *lab.job(TENSORFLOW + LOOP), "--batch-size", 2]


def told(lab):
    """The latest run's pace, once it has been measured."""
    return eventually(lambda: any(attempts := lab.records()[-1]["attempts"]) and attempts[-1]["pace"], 200)


def test_a_short_job_keeps_its_batch_and_one_that_has_worked_for_long_is_left_running(lab, command):
    short = lab.run(*command, "--max-steps", 2)
    assert short.code == 0, short.err
    assert (short.record["fidelity"], "batch_size" in short.each("settings")[-1]) == ("exact", False), (
        short.err
    )
    assert re.search("(card in the machine's own|kept in the computer's main) memory", short.err)
    process = lab.start(*command, "--max-steps", WEEK, "--tags", "old")
    eventually(lambda: len(lab.records()) == 2)
    assert told(lab)["left"] > 6 * 86400
    lab.write("enough", "")
    long = lab.finish(process)
    assert (long.each("ended_by"), long.record["fidelity"]) == ([None], "exact")
    assert re.search(r"a step takes [\d.]+s. It should end on \w+ \d+ \w+ at \d\d:\d\d\.", long.err)


def test_a_job_that_would_take_a_week_goes_on_down_the_ladder(lab, command):
    result = lab.run(*command, "--max-steps", WEEK)
    assert result.each("ended_by")[-2:] == ["slow", None], result.err
    assert (result.each("settings")[-1], result.record["fidelity"]) == ({"batch_size": 1}, "changed")
    assert (
        "No exact rescue served: using the machine's own memory was too slow for --finish-within."
        in result.summary
    )
    assert "raise --finish-within" in result.record["advice"]


@pytest.fixture
def bar_only(lab):
    lab.cards("1024")
    loop = LOOP.replace(
        '"step %d/%d" % (number, steps)', '"\\r 0%%|  | %d/%d [00:01<" % (number, steps), end=""'
    )
    return ["--", *lab.job(BAR_ONLY + loop), "--batch-size", 2, "--max-steps", 2000]


def test_what_was_too_slow_is_not_tried_again_unless_there_is_more_time(lab, bar_only):
    assert lab.run("--finish-within", "1m", *bar_only).each("ended_by") == [None, "slow", None]
    assert lab.run("--finish-within", "1m", *bar_only).each("settings") == [{"batch_size": 1}]
    lab.write("enough", "")
    assert lab.run(*bar_only).each("settings") == [{}, {"unified_memory": 3}]


def test_it_comes_back_when_all_else_fails_and_its_owner_is_told_everywhere(lab, bar_only):
    lab.ladder("finish_within: 1m\nnotify: {command: [sh, -c, 'cat >> ../news']}")
    lab.run("queue", "add", *bar_only, env={"FITS": "0"})
    runner = lab.start("queue", "run")
    eventually(lambda: (lab.root / "news").exists() and "It should end on" in (lab.root / "news").read_text())
    for listing in (["runs"], ["queue", "list"], ["report"]):
        assert "It should end on" in lab.run(*listing).out
    assert json.loads(lab.run("runs", "--json").out)[0]["pace"]["goes_on"]
    lab.write("enough", "")
    result = lab.finish(runner)
    paging = {"unified_memory": 3}
    assert (result.each("settings"), result.record["fidelity"]) == (
        [{}, paging, {"batch_size": 1}, paging],
        "exact",
    )
