"""The decision, replayed on scripted histories."""

from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from launcher.decision.decide import Retry, decide
from launcher.decision.pace import goes_on
from launcher.ladder.load import parse_ladder
from launcher.model.failure import Figures, Kind
from launcher.model.job import Binding, Knob, Plan
from launcher.model.run import Attempt, CardUse, Pace
from launcher.model.settings import Settings
from launcher.settings.places import Flag

OOM, INIT, HOST = Kind.GPU_OOM, Kind.GPU_INIT, Kind.HOST_OOM


def knob(name, start, **limits):
    return Knob(
        name, (Binding(Flag(f"--{name}"), "512" if name == "input_scale" else str(start)),), start, **limits
    )


def plan_of(*knobs):
    return Plan({each.name: each for each in (knob("batch_size", 64), knob("input_scale", 1.0), *knobs)})


def climb(text, failures, plan=None, env=(), gpus=1, max_attempts=12):
    """The decision after each failure. A failure is a kind, or a kind with its figures and events."""
    ladder, settings, attempts, decisions = parse_ladder(text, "test", Path()), Settings(), [], []
    for failure in failures:
        kind, figures, *events = failure if isinstance(failure, tuple) else (failure, Figures())
        cards = [CardUse("0", "GPU-0", "card", 1000, 1000)]
        attempt = Attempt(len(attempts) + 1, {}, settings, [], [], ["0"] * gpus, cards, None)
        attempt.kind, attempt.figures, attempt.notes = kind, figures, events
        attempts.append(attempt)
        decisions.append(decide(ladder, plan or plan_of(), dict(env), attempts, max_attempts))
        if not isinstance(decisions[-1], Retry):
            break
        settings = decisions[-1].settings
    return decisions


def knobs_after(*args, **options):
    return [each.settings.knobs if isinstance(each, Retry) else "stop" for each in climb(*args, **options)]


def batches_after(*args, **options):
    return [each if each == "stop" else each.get("batch_size") for each in knobs_after(*args, **options)]


SHORT = "ladder: [{batch_size: 16}, {memory_fraction: 0.8}, {batch_size: 10%, input_scale: 0.5}]"


def test_an_oom_never_lowers_the_fraction():
    assert knobs_after(SHORT, [OOM] * 3) == [
        {"batch_size": 16},
        {"batch_size": 6, "input_scale": 0.5},
        "stop",
    ]
    assert knobs_after("ladder: [{batch_size: 8, memory_fraction: 0.5}]", [OOM]) == [{"batch_size": 8}]


def test_a_starved_cudnn_gets_the_fraction_first_and_keeps_it():
    assert knobs_after(SHORT, [INIT, INIT]) == [
        {"memory_fraction": 0.8},
        {"memory_fraction": 0.8, "batch_size": 16},
    ]


def test_growth_comes_first_only_if_the_user_switched_it_off():
    assert climb("", [INIT], env={"TF_FORCE_GPU_ALLOW_GROWTH": "false"})[0].settings.rungs == (1,)
    assert climb("", [INIT])[0].settings.rungs == (2,)


def test_a_fraction_at_or_above_the_limit_is_passed_over():
    assert knobs_after("", [(INIT, Figures(pool=650))]) == [{"memory_fraction": 0.5}]


def test_host_memory_takes_the_batch_and_the_workers_only():
    ladder = """
        knobs: {num_workers: {flag: -j}, stride: {flag: -s}}
        ladder: [{input_scale: 0.5}, {stride: 16}, {env: {A: 1}}, {num_workers: halve}, {batch_size: 8}]
    """
    plan = plan_of(knob("num_workers", 5), knob("stride", 32))
    assert knobs_after(ladder, [HOST] * 3, plan) == [
        {"num_workers": 2},
        {"num_workers": 2, "batch_size": 8},
        "stop",
    ]


def test_when_overrides_what_a_rung_serves():
    ladder = "ladder: [{batch_size: 32, when: [host_oom]}, {batch_size: 8}]"
    assert batches_after(ladder, [OOM]) == [8]
    assert batches_after(ladder, [HOST]) == [32]


def test_rungs_that_raise_or_keep_the_batch_are_passed_over():
    ladder = "ladder: [{batch_size: 128, input_scale: 0.5}, {batch_size: 64}, {batch_size: 9}]"
    assert knobs_after(ladder, [OOM, OOM]) == [{"batch_size": 9}, "stop"]


@pytest.mark.parametrize("kind", [Kind.OTHER, Kind.ENVIRONMENT])
def test_nothing_cures_a_bug(kind):
    assert knobs_after("", [kind]) == ["stop"]


def test_min_and_a_batch_shared_by_the_cards():
    assert batches_after("", [OOM] * 9, plan_of(knob("batch_size", 20, min=4))) == [10, 5, 4, "stop"]
    assert batches_after("", [OOM] * 9, plan_of(knob("batch_size", 30, spans_gpus=True)), gpus=3) == [
        15,
        6,
        3,
        "stop",
    ]


@pytest.mark.parametrize("change", ["halve", "50%", "4"])
def test_min_never_lifts_a_value_that_starts_below_it(change):
    ladder = f"knobs: {{stride: {{flag: -s}}}}\nladder: [{{stride: {change}}}]"
    assert knobs_after(ladder, [OOM], plan_of(knob("stride", 8, min=16))) == ["stop"]


def test_accumulation_keeps_the_product_exact():
    plan = plan_of(knob("batch_size", 15), knob("accumulation", 2))
    steps = knobs_after("", [OOM] * 9, plan)[:-1]
    assert [(each["batch_size"], each["accumulation"]) for each in steps] == [(6, 5), (3, 10), (1, 30)]


def test_rungs_that_cannot_fit_are_skipped():
    five_times_too_large = Figures(requested=5000, in_use=0, limit=1000, shape=(64, 999))
    assert batches_after("", [(OOM, five_times_too_large)]) == [8]
    barely = Figures(requested=600, in_use=600, limit=1000, shape=(64, 999))
    assert batches_after("", [(OOM, barely)]) == [32]


def test_slices_come_first_inside_keras_and_give_way_if_declined():
    in_keras = Figures(in_keras=True)
    declined = {"topic": "declined", "text": "it has a custom train_step"}
    first, second = climb("", [(OOM, in_keras), (OOM, in_keras, declined)])
    assert set(first.settings.knobs) == {"micro_batches"}
    assert second.settings.knobs == {"batch_size": 32}
    assert "custom train_step" in second.remarks[0]
    assert knobs_after("", [(OOM, Figures(in_keras=False))]) == [{"batch_size": 32}]


def test_slices_stop_rising_when_they_meet_the_same_allocation_again():
    failure = (
        OOM,
        Figures(requested=15, in_use=40, limit=48, in_keras=True),
        {"topic": "split", "batch": 1024},
    )
    steps = knobs_after("", [failure] * 4, plan_of(knob("batch_size", 1024)))
    assert [(each["micro_batches"], each.get("batch_size")) for each in steps] == [
        (8, None),
        (32, None),
        (32, 512),
        (32, 256),
    ]


def test_an_ignored_batch_moves_to_the_next_place_and_then_the_next_knob():
    plan = plan_of(knob("batch_size", 64, fallbacks=((Binding(Flag("--other"), "64"),),)))
    _, second, third = climb("extends: vision", [(OOM, Figures(shape=(64, 9, 9)))] * 3, plan)
    assert (second.settings.knobs, second.settings.fallbacks) == ({"batch_size": 32}, {"batch_size": 1})
    assert "seems to be ignored" in second.remarks[0]
    assert third.settings.knobs == {"input_scale": 0.75}


def test_a_layer_as_wide_as_the_old_batch_is_no_sign_of_that():
    failures = [(OOM, Figures(shape=(999, 9))), (OOM, Figures(shape=(64, 9)))]
    assert batches_after("", failures) == [32, 16]


def test_growth_is_switched_off_once_where_the_request_would_have_fitted():
    scattered = OOM, Figures(requested=470, in_use=130, limit=700, pool=700)
    first, second = climb("", [scattered] * 2)
    assert (first.settings, second.settings.knobs) == (Settings(growth=False), {"batch_size": 32})
    assert climb("", [scattered], env={"TF_FORCE_GPU_ALLOW_GROWTH": "true"})[0].settings.growth
    assert climb("", [(OOM, Figures(requested=470, in_use=300, limit=700, pool=700))])[0].settings.growth


def test_a_remedy_with_which_fewer_trainings_finished_is_dropped():
    def failure(folds):
        done = [{"topic": "trained", "number": number + 1} for number in range(folds)]
        return OOM, Figures(), {"topic": "offer", "remedy": "recompute"}, *done

    assert knobs_after("", [failure(4), failure(2)]) == [{"recompute": True}, {"batch_size": 32}]
    assert knobs_after("", [failure(4), failure(5)])[1] == {"recompute": True, "batch_size": 32}


@pytest.mark.parametrize(
    ("pace", "facts", "expected"),
    [
        (Pace(30, 1, 900, 0), {}, True),
        (Pace(30, 1, 1100, 0), {}, False),
        (Pace(3, 1, 1e9, 0), {}, True),
        (Pace(30, 1, None, 0, spilled=0.1), {}, False),
        (Pace(30, None, None, 0, spilled=0.25), {}, True),
        (Pace(30, None, None, 0, spilled=0.3), {}, False),
        (Pace(30, None, 1e9, 0, spilled=0.1), {}, False),
        (Pace(30, 1, 1e9, 0), {"has_other_way": False}, True),
        (Pace(30, 1, 1e9, 0), {"worked": 601}, True),
    ],
)
def test_when_a_slow_rescue_goes_on(pace, facts, expected):
    assert goes_on(pace, **{"worked": 60, "time_left": 1000, "has_other_way": True, **facts}) is expected


amounts = st.sampled_from(["halve", "double", "1%", "50%", "100%"])
rungs = st.fixed_dictionaries(
    {},
    optional={
        "batch_size": amounts | st.integers(1, 300) | st.just("300%"),
        "input_scale": amounts,
        "memory_fraction": amounts | st.floats(0.01, 1),
        "micro_batches": st.sampled_from(["double", 1, 3]),
        "wait": st.just("1s"),
        "args": st.just("--lean"),
        "repeat": st.booleans(),
        "when": st.lists(st.sampled_from([kind.value for kind in Kind if kind.retryable]), min_size=1),
    },
).filter(lambda rung: set(rung) - {"repeat", "when"})
sizes = st.none() | st.integers(1, 10**5)
figures = st.builds(
    Figures, sizes, sizes, sizes, sizes, st.sampled_from([(), (5, 2)]), st.none() | st.booleans()
)
failures = st.tuples(st.sampled_from([OOM, OOM, INIT, HOST, Kind.GPU_BUSY, Kind.GPU_FAULT]), figures)


@given(
    st.lists(rungs, max_size=6), st.lists(failures, min_size=1, max_size=8), st.integers(6, 256), st.data()
)
def test_any_ladder_ends_and_never_raises_the_batch(rungs, failures, start, data):
    batch = knob("batch_size", start, min=data.draw(st.none() | st.integers(1, 300)), spans_gpus=True)
    plan = plan_of(batch, *[knob("accumulation", 3)] * data.draw(st.booleans()))
    # Only a repeating wait needs --max-attempts to end it.
    limit = 12 if any("wait" in rung and rung.get("repeat") for rung in rungs) else 1000
    ladder = yaml.safe_dump({"ladder": rungs})
    *retries, last = knobs_after(
        ladder, failures * 100, plan, gpus=data.draw(st.integers(1, 4)), max_attempts=limit
    )
    assert last == "stop"
    batches = [start, *(each.get("batch_size", start) for each in retries)]
    assert batches == sorted(batches, reverse=True)
    assert batches[-1] >= 1
