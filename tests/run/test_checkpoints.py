"""A retry can start, and destroys nothing."""

from pathlib import Path

import pytest

from tests.lab import PYTHON

BATCH = ["--batch-size", 2]
SAVES = """
    for name in sys.argv[3:]:
        name = name.split("=")[-1]
        os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
        open(name, "w").write("attempt %d" % ATTEMPT)
    sys.exit(OOM if ATTEMPT == 1 else 0)
"""


def copies(result):
    folders = [Path(folder) for folder in result.record["protected"]]
    return {path.name: path.read_text() for each in folders for path in each.rglob("*") if path.is_file()}


def test_checkpoints_are_copied_before_a_retry_overwrites_them(lab):
    lab.write("older.h5", "from last week")
    (lab.root / "scratch").mkdir()
    (lab.folder / "linked").symlink_to(lab.root / "scratch")
    saved = ["top_weights.h5", "out/checkpoint-5/state.json", f"--save={lab.root}/far/m.pt", "linked/big.pth"]
    result = lab.run("--", *lab.job(SAVES), *BATCH, *saved, "notes.txt")
    assert (lab.folder / "top_weights.h5").read_text() == "attempt 2"
    assert copies(result) == dict.fromkeys(
        ["top_weights.h5", "state.json", "m.pt", "big.pth", "notes.txt"], "attempt 1"
    )
    assert f"Files of an earlier attempt were copied to {result.record['protected'][0]}" in result.err


def test_a_folder_that_was_only_opened_or_aimed_at_is_not_the_jobs_own(lab):
    lab.write("common/colleague.pt", "not ours")
    job = lab.job("""
        import contextlib, tempfile
        tempfile.NamedTemporaryFile(dir="common").close()
        os.makedirs("made", exist_ok=True)
        with contextlib.suppress(OSError):
            os.rename("made", "common")
        open("own.pt", "w").write("ours")
        sys.exit(OOM if ATTEMPT == 1 else 0)
    """)
    assert copies(lab.run("--", *job, *BATCH)) == {"own.pt": "ours"}


@pytest.mark.parametrize(
    ("protect", "expected"), [("[notes]", {"a.h5", "b.txt", "rows.csv"}), ("false", set())]
)
def test_protect_names_more_or_switches_it_off(lab, protect, expected):
    lab.ladder(f"protect: {protect}")
    assert (
        set(copies(lab.run("--no-hooks", "--", *lab.job(SAVES), *BATCH, "a.h5", "notes/b.txt", "rows.csv")))
        == expected
    )


def test_without_room_for_the_copies_it_stops(lab):
    job = lab.job("open('huge.ckpt', 'w').truncate(15 * 2**40); sys.exit(OOM)")  # sparse
    result = lab.run("--", *job, *BATCH)
    (lab.folder / "huge.ckpt").unlink()
    assert (result.code, result.each("kind")) == (1, ["gpu_oom"])
    assert "could overwrite the checkpoints of attempt 1" in result.err
    assert "protect: false" in result.record["advice"]


def test_retry_args_and_before_retry(lab):
    lab.ladder(f"""
        retry_args: [--logdir, "logs-{{attempt}}"]
        before_retry: [{PYTHON}, -c, "import os; os.remove('lock'); print('cleaned for {{attempt}}')"]
    """)
    job = lab.job("open('lock', 'x'); print(sys.argv[3:]); sys.exit(OOM if ATTEMPT == 1 else 0)")
    result = lab.run("--", *job, *BATCH)
    assert (result.code, result.out) == (0, "[]\n['--logdir', 'logs-2']\n")
    assert "cleaned for 2" in result.err


@pytest.mark.parametrize(("command", "message"), [("'false'", "exited with code 1"), ("nope", "not found")])
def test_a_failed_before_retry_stops_the_run(lab, command, message):
    lab.ladder(f"before_retry: {command}")
    result = lab.run("--", *lab.job("sys.exit(OOM)"), *BATCH)
    assert (result.code, len(result.record["attempts"])) == (1, 1)
    assert message in result.record["reason"]


RESUME = 'resume: {checkpoint: "out/epoch-*", args: [--resume, "{checkpoint}"]}\nretry_args: [--anew]'
EPOCHS = """
    import pickle, zipfile
    os.makedirs("out", exist_ok=True)
    done = 0
    if "--resume" in sys.argv:
        done = pickle.load(open(option("--resume"), "rb")) if not ZIP else int(option("--resume")[-1])
    for epoch in range(done + 1, 6):
        print(epoch, end="")
        if (ATTEMPT, epoch) == (1, FAIL_IN):
            if TRUNCATE:
                os.truncate("out/epoch-2", os.path.getsize("out/epoch-2") // 2)
            sys.exit(OOM)
        name = "out/epoch-%d" % epoch
        with zipfile.ZipFile(name, "w") if ZIP else open(name, "wb") as file:
            file.writestr("weights", "x" * 999) if ZIP else pickle.dump(epoch, file)
    print(sys.argv[3:])
"""
RESUMES = {
    "from the last whole epoch": ((3, False, False), "123" + "345['--resume', 'out/epoch-2']", 2),
    "a cut archive is seen at once": ((3, True, True), "123" + "2345['--resume', 'out/epoch-1']", 2),
    "a cut pickle costs one attempt": ((3, True, False), "123" + "2345['--resume', 'out/epoch-1']", 3),
    "not from another run's checkpoint": ((1, False, False), "1" + "12345['--anew']", 2),
}


@pytest.mark.parametrize(("script", "out", "attempts"), RESUMES.values(), ids=RESUMES)
def test_resume(lab, script, out, attempts):
    lab.ladder(RESUME)
    lab.write("out/epoch-9", "from last week")
    result = lab.run("--", *lab.job(f"\n    FAIL_IN, TRUNCATE, ZIP = {script}{EPOCHS}"), *BATCH)
    assert (result.code, result.out.strip(), len(result.record["attempts"])) == (0, out, attempts)


def test_a_bug_after_resuming_is_not_blamed_on_the_checkpoint(lab):
    lab.ladder(RESUME)
    lab.write("out/keep", "")
    job = lab.job("assert ATTEMPT == 1; open('out/epoch-1', 'w').write('1'); sys.exit(OOM)")
    assert lab.run("--", *job, *BATCH).each("kind") == ["gpu_oom", "other"]
