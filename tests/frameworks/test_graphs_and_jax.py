"""Remedies for sessions and JAX, and the driver's paging. The frameworks are real, the cards simulated."""

import json
from pathlib import Path

import pytest

from launcher.decision.decide import Retry, decide
from launcher.errors import UserError
from launcher.ladder.load import parse_ladder
from launcher.model.failure import Kind
from launcher.model.job import Binding, Knob, Plan
from launcher.model.run import Attempt, CardUse
from launcher.model.settings import Settings
from launcher.settings.places import Flag
from tests.lab import BOUNDED_CPU, ROOT, python_of

GIB = 2**30
SESSION = """
    import json, sys
    import numpy as np
    import tensorflow as tf

    batch_size = 32
    rows = None if sys.argv[1] == "any-batch" else batch_size
    tf.set_random_seed(1)
    x = h = tf.placeholder("float32", [rows, 128, 128])
    for _ in range(8):
        h = tf.layers.dense(h, 128)
        h = tf.nn.dropout(h * tf.sigmoid(1.7 * h) * 1.2, rate=0.1)
    train = tf.train.MomentumOptimizer(0.01, 0.9).minimize(tf.reduce_mean((h - x) ** 2))
    with tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=1)) as session:
        session.run(tf.global_variables_initializer())
        for step in range(3):
            session.run(train, {x: np.random.RandomState(step).normal(size=(batch_size, 128, 128))})
        print(json.dumps([float(v) for w in session.run(tf.trainable_variables()) for v in w.flat[:50]]))
"""
SMALL_POOL = BOUNDED_CPU | {"TF_CPU_BFC_MEM_LIMIT_IN_MB": "48"}


@pytest.mark.tensorflow
def test_a_session_recomputes_and_ends_with_the_same_weights(lab):
    command = [python_of("tf1"), lab.write("train.py", SESSION), "fixed-batch"]
    whole = json.loads(lab.finish(lab.spawn(command)).out)
    result = lab.run("--", *command, env=SMALL_POOL)
    assert result.each("settings") == [{}, {"recompute": True}], result.err
    assert json.loads(result.out) == pytest.approx(whole, abs=1e-6)
    assert result.record["fidelity"] == "exact"
    assert "What helped: computing some results twice" in result.err


@pytest.mark.tensorflow
def test_a_graph_that_would_gain_nothing_costs_no_attempt(lab):
    lab.ladder("ladder: [{recompute: true}]")
    result = lab.run("--", python_of("tf1"), lab.write("train.py", SESSION), "any-batch", env=SMALL_POOL)
    assert result.each("kind") == ["gpu_oom"]
    assert "can compute little of this model a second time" in result.err


@pytest.mark.slow
def test_jax_gets_more_of_the_card_and_then_pages(lab):
    """JAX is real, and reads the pool's size. It has no card here, so the job stands in for the pool."""
    lab.cards("16384")
    source = """
        import os, sys, jax
        from jaxlib import xla_client
        os.environ["XLA_CLIENT_MEM_FRACTION"] = "0.7"
        jax.devices()
        options = xla_client.generate_pjrt_gpu_plugin_options()
        print(options["memory_fraction"], options.get("preallocate"), os.getenv("TF_FORCE_UNIFIED_MEMORY"))
        if options["memory_fraction"] < 1:
            text = "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9 bytes."
            raise jax.errors.JaxRuntimeError(text)
    """
    room = "import safe_train_inside.host_memory as host; host.spare = lambda: 2**34"
    lab.write("train.py", f"\n        {room}{source}")
    result = lab.run("--", python_of("torch"), "train.py")
    assert result.each("settings") == [{}, {"jax_pool": 0.93}, {"jax_pool": 0.93, "unified_memory": 3}]
    assert result.out.splitlines() == ["0.7 None None", "0.93 None None", "1.5 False true"]
    assert result.record["fidelity"] == "exact"


def offer(remedy, **fields):
    return {"topic": "offer", "remedy": remedy, **fields}


def after(events, knobs=None, room=40, evidence="", watched=True, pages=True):
    """What the default ladder does next, for a job whose batch can go no lower."""
    ladder = parse_ladder((ROOT / "configs" / "default.yaml").read_text(), "default", Path())
    plan = Plan({"batch_size": Knob("batch_size", (Binding(Flag("--batch"), "1"),), 1)})
    cards = [CardUse("0", "GPU-0", "card", 40 * GIB, room * GIB, pages=pages)] if room else []
    attempt = Attempt(1, {}, Settings(knobs or {}), [], [], ["0"], cards, None, kind=Kind.GPU_OOM)
    attempt.notes, attempt.evidence, attempt.watched = events, [evidence], watched
    decision = decide(ladder, plan, {}, [attempt], 12)
    return decision.settings.knobs if isinstance(decision, Retry) else " ".join(decision.passed_over)


def test_jax_s_pool_grows_only_into_free_memory():
    jax = [offer("jax_pool", now=0.75)]
    assert after(jax) == {"jax_pool": 0.95}
    assert after(jax, room=35) == {"jax_pool": 0.85}
    assert "JAX has 75% of the card" in after(jax, room=31)
    assert "JAX has 98% of the card" in after([offer("jax_pool", now=0.98)])
    assert "cuDNN needs the room" in after(jax, {"memory_fraction": 0.5})
    assert after([], evidence="jax.errors.JaxRuntimeError: RESOURCE", watched=None) == {"jax_pool": 0.95}


def test_paging_costs_no_attempt_where_it_cannot_work():
    paging = [offer("unified_memory")]
    assert after(paging) == {"unified_memory": 3}
    assert "no card" in after(paging, room=0)
    assert "PyTorch needs no restart" in after(paging, evidence="CUDA out of memory")
    assert "too little" in after([offer("unified_memory", refusal="the host has too little free memory")])
    assert "from 2016" in after(paging, pages=False)
    assert after(paging, {"memory_fraction": 0.5}) == {"memory_fraction": 0.5, "unified_memory": 3}
    assert "on already" in after(paging, {"unified_memory": 3})


@pytest.mark.parametrize("value", ["1", "0.5", "true", "300%", "double", "1000"])
def test_paging_takes_a_number_above_1(value):
    with pytest.raises(UserError, match="unified_memory"):
        parse_ladder(f"ladder: [{{unified_memory: {value}}}]", "test", Path())
