"""Whatever is typed, the answer is a ladder or a clear refusal. HYPOTHESIS_PROFILE=long searches further."""

from contextlib import suppress
from pathlib import Path

import yaml
from hypothesis import given
from hypothesis import strategies as st

from launcher.encoding import decode
from launcher.errors import UserError
from launcher.ladder.declarations import BINDING_KEYS
from launcher.ladder.load import PRESETS, parse_ladder
from launcher.ladder.rungs import RUNG_KEYS
from launcher.ladder.sections import TOP_KEYS
from launcher.remedies.table import REMEDIES
from launcher.units import parse_duration, parse_size

WORDS = [
    "halve",
    "double",
    "gpu_oom",
    "keras",
    "true",
    "off",
    "-b",
    "5%",
    "1e999",
    "٣",
    "²",
    "\0",
    "'",
    "a://b",
]
OTHER_KEYS = ["kind", "text", "regex", "strength", "checkpoint", "url", "command", "on", "<<"]
scalars = st.none() | st.integers() | st.floats() | st.sampled_from(WORDS) | st.text(max_size=6)
keys = st.sampled_from([*REMEDIES, *RUNG_KEYS, *BINDING_KEYS, *OTHER_KEYS])
trees = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3)
)


def read_or_refuse(text):
    refusal = "fuzz.yaml:"
    try:
        parse_ladder(text, "fuzz.yaml", Path("/nowhere"))
    except UserError as error:
        refusal = str(error)
    assert refusal.startswith("fuzz.yaml:")


@given(st.sampled_from(TOP_KEYS), trees)
def test_any_structure(key, value):
    read_or_refuse(yaml.safe_dump({key: value}))


@given(
    st.lists(
        st.tuples(st.integers(0, 500), st.integers(0, 5), st.text("\t\n :-[]{}&*!|>'\"%#\\0é", max_size=3))
    )
)
def test_any_slip_of_the_hand(slips):
    text = (PRESETS / "vision.yaml").read_text()
    for position, removed, added in slips:
        text = text[:position] + added + text[position + removed :]
    read_or_refuse(text)


@given(st.text("0123456789.e+-% smhdGiB٣", max_size=12))
def test_amounts_are_never_negative(text):
    with suppress(ValueError):
        assert 0 <= parse_duration(text) < float("inf")
    with suppress(ValueError):
        assert parse_size(text).on(100) >= 0


@given(st.text(min_size=1), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
def test_decoding_loses_nothing(text, encoding):
    data = f"a:{text}".encode(encoding)
    decoded, found = decode(data)
    assert (decoded.removeprefix("\ufeff"), decoded.encode(found)) == (f"a:{text}", data)
