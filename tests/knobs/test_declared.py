"""What a ladder declares under `knobs:`, and the ladder that `init` writes."""

import pytest

from launcher.errors import UserError
from tests.knobs.scripts import QUARTER, plan_of, retried, write

pytestmark = pytest.mark.slow

PARSER = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("-r", "--rows", type=int, default=64)
parser.add_argument("rest", nargs=argparse.REMAINDER)
args = parser.parse_args()
see(args.rows, *args.rest)
"""


def test_every_default_that_repeats_a_constant_moves_with_it(lab):
    source = """
        H, W = 512, 512
        def crop(H=512, W=512): return H, W
        def thumbnail(H=64): return H
        see(H, W, *crop(), thumbnail())
    """
    ladder = (
        "knobs: {input_scale: {python: train.py, name: [H, W], multiple_of: 4}}\nladder: [{input_scale: 0.6}]"
    )
    assert retried(lab, source, ladder=ladder)[1] == "304 304 304 304 64"


@pytest.mark.parametrize(
    ("source", "binding", "value", "seen"),
    [
        ("def f():\n    n = 9\n    return n\nsee(f())", "name: n", 2, "2"),
        ("class A: n = 9\nclass B: n = 9\nsee(A.n, B.n)", "name: B.n", 2, "9 2"),
        ("c = {'a': {'n': 9}, 'b': {'n': 9}}\nsee(c['a']['n'], c['b']['n'])", "name: a.n", 2, "2 9"),
        ("see(train_set.batch(9))", "name: batch", 2, "2"),
        (
            "n = len(\n    'abc')\nsee(n, __import__('sys')._getframe().f_lineno)",
            "name: n, start: 3",
            2,
            "2 4",
        ),
        ("é, dtype = 'é', 'fp32'\nsee(dtype)", "name: dtype", '"it\'s"', "it's"),
        ("amp = False\nsee(amp is True)", "name: amp", "true", "True"),
    ],
)
def test_a_ladder_s_own_knob_in_source(lab, source, binding, value, seen):
    ladder = f"knobs: {{own: {{python: train.py, {binding}}}}}\nladder: [{{own: {value}}}]"
    assert retried(lab, source, ladder=ladder)[1] == seen


@pytest.mark.parametrize(("typed", "seen"), [("a b", "16 a b"), ("-r 128 a", "32 a")])
def test_a_flag_takes_its_start_and_its_position_from_the_parser(lab, typed, seen):
    ladder = f"knobs: {{batch_size: {{flag: --rows}}}}\n{QUARTER}"
    assert retried(lab, PARSER, "python", "train.py", *typed.split(), ladder=ladder)[1] == seen


def test_limits_alone_apply_to_the_discovered_knob(lab):
    ladder = f"knobs: {{batch_size: {{min: 24}}}}\n{QUARTER}"
    assert retried(lab, "batch_size = 64\nsee(batch_size)", ladder=ladder)[1] == "24"


def test_an_own_knob_is_looked_for_under_its_name(lab):
    ladder = "knobs: {num_workers: {min: 3}}\nladder: [{num_workers: halve}]"
    assert retried(lab, "NUM_WORKERS = 4\nsee(NUM_WORKERS)", ladder=ladder)[1] == "3"


def test_optional_bindings_that_match_nothing_leave_it_to_discovery(lab):
    places = ["flag: --x", "arg: x", "env: X", "python: no.py, name: x", "file: no.json, key: x"]
    bindings = ", ".join(f"{{{place}, optional: true}}" for place in places)
    source = "import sys\nbatch_size = 64\nsee(batch_size, sys.argv[1:])"
    assert retried(lab, source, ladder=f"knobs: {{batch_size: [{bindings}]}}\n{QUARTER}")[1] == "16 []"


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("batch_size: {python: no.py, name: n}", "no.py cannot be read"),
        ("batch_size: {python: train.py, name: sizes}", "gives `sizes` no value. Did you mean `size`?"),
        ("unchanged: {python: train.py, name: nothing}", "gives `nothing` no value"),
        ("batch_size: {flag: --rovs, start: 8}", "has --rovs. Did you mean `--rows`?"),
        ("batch_size: {env: ROWS}", "add `start:`"),
    ],
)
def test_a_binding_that_matches_nothing_is_refused(lab, declaration, message):
    with pytest.raises(UserError, match=r"^safe-train\.yaml:2: ") as refusal:
        plan_of(lab, PARSER + "size = 8", ladder=f"knobs:\n  {declaration}\n{QUARTER}")
    assert message in str(refusal.value)


def test_init_writes_a_ladder_that_works_and_overwrites_nothing(lab):
    write(lab, {"my train.py": "BATCH_SIZE, IMG_SIZE = 64, 256\nsee(BATCH_SIZE, IMG_SIZE)"})
    assert lab.run("init", "--", "python", "my train.py").code == 0
    path = lab.folder / "safe-train.yaml"
    text = path.read_text()
    assert '\n    - {python: "my train.py", name: BATCH_SIZE}  # my train.py:2 BATCH_SIZE is 64\n' in text
    assert lab.run("--", "python", "my train.py").out.splitlines() == ["64 256", "32 256"]
    path.write_text(text + "# mine")
    again = lab.run("init", "--", "python", "my train.py")
    assert (again.code, path.read_text()) == (125, text + "# mine")


def test_init_says_what_it_could_not_find(lab):
    result = lab.run("init", "--", "sh", "-c", "true\ntrue")
    assert (result.code, "batch_size was not found" in result.err) == (0, True)
    assert lab.run("--dry-run", "--", "true").code == 0
