import shutil

import pytest

from tests.lab import ROOT, eventually

pytestmark = pytest.mark.slow

FITS_AT_16 = "sys.exit(OOM if int(option('--batch-size')) > 16 else 0)"
RESCUE = [{}, {"batch_size": 32}, {"batch_size": 16}]
REMEMBERED = [{"batch_size": 16}]


@pytest.fixture
def command(lab):
    """Has been rescued once."""
    lab.cards("8192")
    command = ["--", *lab.job(FITS_AT_16), "--batch-size", "64"]
    assert lab.run(*command, "--lr", "0.1").each("settings") == RESCUE
    return command


def test_a_rerun_has_no_failed_attempt_and_says_why(lab, command):
    source_run = lab.records()[0]["id"]
    assert f"Remembered from run {source_run}" in lab.run("--dry-run", *command).out
    result = lab.run(*command, "--lr=0.5", "--seed", 3, "--output-dir", "b")
    assert result.each("settings") == REMEMBERED
    assert f"Remembered from run {source_run}" in result.err
    assert "Attempt 1: batch_size 64 -> 16" in result.err
    assert lab.run(*command).each("settings") == REMEMBERED
    assert lab.run("--fresh", *command).each("settings") == RESCUE


def test_it_forgets_when_the_job_or_the_card_changes(lab, command):
    assert lab.run(*command, "--width", 9).each("settings") == RESCUE
    lab.cards("16384")
    assert lab.run(*command).each("settings") == RESCUE
    lab.cards("8192")
    assert lab.run(*command).each("settings") == REMEMBERED
    lab.job(FITS_AT_16 + " # edited")
    assert lab.run(*command).each("settings") == RESCUE


@pytest.mark.parametrize(
    ("rungs", "first"),
    [("[]", {}), ("[{batch_size: 8}]", {}), ("[{batch_size: 25%}, {batch_size: 1}]", {"batch_size": 16})],
)
def test_it_reuses_only_what_the_ladder_allows(lab, command, rungs, first):
    lab.ladder(f"ladder: {rungs}")
    assert lab.run(*command).each("settings")[0] == first


def test_it_learns_nothing_from_a_shared_card(lab):
    lab.cards("8192:3000")
    command = ["--", *lab.job(FITS_AT_16), "--batch-size", 64]
    assert lab.run(*command).each("settings") == RESCUE
    assert lab.run(*command).each("settings") == RESCUE


def test_it_waits_for_the_memory_that_it_needed(lab):
    lab.cards("8192")
    job = lab.job("""
        import ctypes
        if option("--batch-size") == "2":
            sys.exit(OOM)
        ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(6 * 2**30))
        while not os.path.exists("measured"):
            announce("busy", time.sleep(0.5))  # news, which has the record saved
    """)
    process = lab.start("--", *job, "--batch-size", 2)
    eventually(lambda: any(each["cards"][0]["peak"] for run in lab.records() for each in run["attempts"][1:]))
    lab.write("measured", "")
    assert lab.finish(process).code == 0
    lab.cards("8192:3000")
    result = lab.run("--wait", 0, "--", *job, "--batch-size", 2)
    assert result.code == 125
    assert "needs 6.0 GiB free" in result.err


def test_the_stored_sample_still_opens_and_a_damaged_one_costs_a_warning(lab, command):
    [path] = lab.home.glob("lessons/*.json")
    shutil.copy(ROOT / "tests" / "fixtures" / "lessons-1.json", path)
    assert lab.run(*command).each("settings") == [{"batch_size": 8}]
    path.write_text('{"format": 1, "cards": [')
    result = lab.run(*command)
    assert result.each("settings") == RESCUE
    assert result.err.count("cannot be read") == 1


MADE_OF = {
    "variable": ("os.environ['MODEL']", lambda lab: lab.env.update(MODEL="x")),
    "module off the path": (
        "sys.path.insert(0, '../far') or __import__('net').WIDTH",
        lambda lab: lab.write("../far/net.py", "WIDTH = 'x'"),
    ),
    "named data": ("open(sys.argv[3]).read()", lambda lab: lab.write("data.npy", "x")),
}


@pytest.mark.parametrize(("width", "shrink"), MADE_OF.values(), ids=MADE_OF)
def test_a_job_made_of_something_else_starts_as_typed(lab, width, shrink):
    lab.env["MODEL"] = "xx"
    lab.write("../far/net.py", "WIDTH = 'xx'")
    lab.write("data.npy", "xx")
    job = lab.job(f"sys.exit(OOM if int(option('--batch-size')) * len({width}) > 32 else 0)")
    command = ["--", *job, "--batch-size", 32, "data.npy"]
    assert lab.run(*command).each("settings") == [{}, *REMEMBERED]
    assert lab.run(*command, "--resume", "last.pt").each("settings") == REMEMBERED
    shrink(lab)
    assert lab.run(*command).each("settings") == [{}]
