"""The ladder, and what is said about it afterwards."""

import json

from tests.windows.wine import ON_WINE

pytestmark = ON_WINE


def test_a_rescue_through_a_flag_a_file_and_a_constant(lab):
    lab.write("настройки 1.json", '{"width": 64}')
    lab.ladder("""
        knobs:
          width: {file: настройки 1.json, key: width}
          depth: {python: train.py, name: DEPTH}
        ladder: [{batch_size: halve, width: 32, depth: 4}]
    """)
    job = lab.job("""
        DEPTH = 8
        width = json.load(open("настройки 1.json"))["width"]
        # One write, which stderr cannot split in the log.
        sys.stdout.write(f"{option('--batch-size')} {width} {DEPTH}\\n")
        open("веса 1.h5", "w").write("attempt %d" % ATTEMPT)
        sys.exit(OOM if ATTEMPT == 1 else 0)
    """)
    result = lab.run("--", *job, "--batch-size", 16)
    assert (result.code, result.each("kind")) == (0, ["gpu_oom", "none"]), result.err
    assert result.out == "16 64 8\r\n8 32 4\r\n"
    assert [copy.read_text() for copy in lab.home.rglob("веса 1.h5")] == ["attempt 1"]

    assert result.record["id"] in lab.run("runs", "--json").out
    assert "16 64 8\r\n" in lab.run("logs").out
    assert lab.run("report", "--html", "утро.html").code == 0
    assert "мои опыты 実験" in (lab.folder / "утро.html").read_text(encoding="utf-8")


def test_a_hang_after_an_error_goes_down_the_ladder(lab):
    lab.ladder("hang_grace: 0.5s\nladder: [{env: {LEAN: 1}}]")
    job = lab.job("""
        if ATTEMPT == 1:
            print(CUDNN, file=sys.stderr)
            time.sleep(600)
    """)
    result = lab.run("--", *job)
    assert (result.code, result.each("kind")) == (0, ["gpu_init", "none"]), result.err
    assert (result.each("ended_by"), result.each("exit_code")) == (["hang", None], [137, 0])


def test_the_record_is_finished_while_a_reader_has_it_open(lab):
    job = lab.job("announce('started'); await_file('opened')")
    launcher = lab.start("--report", "report.json", "--", *job)
    lab.wait_for("started")
    reader = lab.job("file = open('report.json'); announce('opened'); await_file('over')", "reader.py")
    lab.spawn(lab.python(*reader[1:]))
    result = lab.finish(launcher)
    assert json.loads((lab.folder / "report.json").read_text())["status"] == "succeeded"
    assert "Cannot write" not in result.err
    assert not list(lab.folder.glob(".report*"))


def test_state_lives_under_localappdata(lab, prefix):
    del lab.env["SAFE_TRAIN_HOME"]
    assert lab.run("--", "cmd", "/c", "exit 0").code == 0
    assert len(list(prefix.folder.glob("drive_c/users/*/AppData/Local/safe-train/runs/*/record.json"))) == 1
