"""A failure that is the card's fault, or its other users', changes no setting."""

from tests.lab import eventually

BATCH = ["--batch-size", 8]
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
BUSY = "RuntimeError: CUDA error: all CUDA-capable devices are busy or unavailable"


def test_a_crowded_job_moves(lab):
    lab.cards("8192:5000", "8192:6000")
    job = lab.job("announce('ready'); await_file('go'); sys.exit(OOM if ATTEMPT == 1 else 0)")
    process = lab.start("--", *job, *BATCH)
    lab.wait_for("ready")
    lab.cards("8192:5000", "8192")
    lab.write("go", "")
    result = lab.finish(process)
    assert result.each("kind") == ["gpu_busy", "none"]
    assert (result.each("gpus"), result.each("settings")) == ([["0"], ["1"]], [{}, {}])


def test_a_crowded_job_waits_where_it_cannot_move(lab):
    lab.cards("8192:5000")
    with open(lab.root / "err", "w") as err:
        process = lab.start("--", *lab.job("sys.exit(OOM if ATTEMPT == 1 else 0)"), *BATCH, stderr=err)
    eventually(lambda: "Waiting up to" in (lab.root / "err").read_text())
    lab.cards("8192")
    result = lab.finish(process)
    assert (result.each("kind"), result.each("settings")) == (["gpu_busy", "none"], [{}, {}])


def test_a_faulty_card_gets_one_more_try_on_another(lab):
    lab.cards("8192", "4096", "2048")
    result = lab.run("--", *lab.job(f"sys.exit({ECC!r})"), *BATCH)
    assert (result.each("kind"), result.each("gpus")) == (["gpu_fault"] * 2, [["0"], ["1"]])


def test_at_most_three_attempts_follow_a_busy_card(lab):
    result = lab.run("--wait", 0, "--", *lab.job(f"sys.exit({BUSY!r})"), *BATCH)
    assert (result.each("kind"), result.each("settings")) == (["gpu_busy"] * 4, [{}] * 4)


def test_an_exclusive_card_in_use_is_passed_over(lab):
    lab.cards("8192:0:0:exclusive", "4096")
    holder = "import ctypes; ctypes.CDLL('libcuda.so.1').cudaSetDevice(0); announce('held'); time.sleep(600)"
    lab.spawn(lab.job(holder))
    lab.wait_for("held")
    assert lab.run("--", "true").each("gpus") == [["1"]]
