import json

import pytest

from tests.lab import OOM

FITS_AT_16 = "sys.exit(OOM if int(option('--batch-size')) > 16 else 0)"


def test_the_default_ladder_halves_a_batch_flag_and_says_so(lab):
    result = lab.run("--report", "report.json", "--", *lab.job(FITS_AT_16), "--batch-size", 64)
    assert result.code == 0
    assert result.each("settings") == [{}, {"batch_size": 32}, {"batch_size": 16}]
    assert result.each("evidence") == [[OOM], [OOM], []]
    assert result.each("exit_code") == [1, 1, 0]
    assert json.loads((lab.folder / "report.json").read_text()) == result.record
    assert (result.record["format"], result.record["status"]) == (1, "succeeded")
    assert result.record["effective_batch_kept"] is False
    assert "Attempt 3: batch_size 32 -> 16 (--batch-size 32 -> 16)." in result.err


@pytest.mark.parametrize(
    ("binding", "given", "retried"),
    [
        ("{flag: -n}", ["-n", "64", "data"], ["-n", "16", "data"]),
        ("{flag: --rows}", ["--rows=64"], ["--rows=16"]),
        ("{flag: --rows, start: 64}", [], ["--rows", "16"]),
        ("{flag: --rows, min: 24}", ["--rows", "64"], ["--rows", "24"]),
        ("{arg: data.rows}", ["+data.rows=64", "data.rows_seen=9"], ["+data.rows=16", "data.rows_seen=9"]),
        ("{arg: data.rows, start: 64}", [], ["data.rows=16"]),
        ("[{flag: -a}, {flag: -b}, {flag: -c}]", "-a 64 -b 128 -c 8", "-a 16 -b 16 -c 8"),
    ],
)
def test_command_line_bindings(lab, binding, given, retried):
    given, retried = (words.split() if isinstance(words, str) else words for words in (given, retried))
    lab.ladder(f"knobs: {{batch_size: {binding}}}\nladder: [{{batch_size: 25%}}]")
    result = lab.run(
        "--", *lab.job("print(json.dumps(sys.argv[1:])); sys.exit(OOM if ATTEMPT == 1 else 0)"), *given
    )
    assert [json.loads(line) for line in result.out.splitlines()] == [given, retried]


def test_a_rung_wins_over_the_user_who_wins_over_our_default(lab):
    lab.ladder("""
        knobs: {batch_size: {env: ROWS}, input_scale: {env: CROP}, precision: {env: DTYPE}}
        ladder:
          - {batch_size: 50%, input_scale: 0.5, precision: bf16}
          - {env: {TF_FORCE_GPU_ALLOW_GROWTH: true}, args: --lean "a b"}
    """)
    job = lab.job("""
        names = "ROWS CROP DTYPE TF_FORCE_GPU_ALLOW_GROWTH SAFE_TRAIN_BATCH_SIZE SAFE_TRAIN_INPUT_SCALE"
        print(*map(os.environ.get, names.split()), sys.argv[1:])
        sys.exit(OOM if ATTEMPT < 3 else 0)
    """)
    result = lab.run("--", *job, env={"ROWS": "9", "CROP": "513,513", "TF_FORCE_GPU_ALLOW_GROWTH": "false"})
    assert result.out.splitlines() == [
        "9 513,513 None false None None []",
        "4 256,256 bf16 false 4 0.5 []",
        "4 256,256 bf16 true 4 0.5 ['--lean', 'a b']",
    ]


def test_no_identical_attempt_when_the_batch_cannot_be_reached(lab):
    lab.ladder("ladder: [{batch_size: 16}]")
    result = lab.run("--", *lab.job("sys.exit(OOM)"))
    assert (result.code, len(result.record["attempts"])) == (1, 1)
    assert "knobs:" in result.record["advice"]


def test_max_attempts(lab):
    result = lab.run("--max-attempts", 2, "--", *lab.job(FITS_AT_16), "--batch-size", 64)
    assert (result.code, len(result.record["attempts"])) == (1, 2)
    assert "--max-attempts" in result.err


def test_a_new_error_after_a_change_shows_both(lab):
    job = lab.job("assert ATTEMPT == 1, 'too few rows'; sys.exit(OOM)")
    result = lab.run("--", *job, "--batch-size", 64)
    assert result.summary[1].endswith("AssertionError: too few rows")
    assert (
        result.summary[2]
        == "This error is new since attempt 1. Changed since: batch_size 64 -> 32 (--batch-size 64 -> 32)."
    )


def test_a_ladder_can_add_signatures_and_pause(lab):
    lab.ladder("signatures: [{kind: gpu_oom, text: No room at the inn}]\nladder: [{wait: 0.1s}]")
    result = lab.run("--", *lab.job("sys.exit('No room at the inn' if ATTEMPT == 1 else 0)"))
    assert result.each("kind") == ["gpu_oom", "none"]
    assert "Waiting 0.1s" in result.err


def test_dry_run_shows_every_rung_and_starts_nothing(lab):
    lab.cards("4096", "8192")
    lab.ladder("extends: vision\nknobs: {input_scale: {flag: --size, multiple_of: 32}}")
    result = lab.run("--dry-run", "--", *lab.job("announce('ran')"), "--batch-size", 4, "--size", 480, 640)
    assert (result.code, result.record) == (0, None)
    assert not (lab.folder / "ran").exists()
    for line in (
        "Using GPU 1",
        "(--batch-size 2 -> 1)",
        "(--size 480 640 -> 352 480)",
        "memory_fraction 0.8",
    ):
        assert line in result.out


def test_a_rungs_secrets_stay_out_of_the_record(lab):
    lab.ladder("ladder: [{env: {HUB_TOKEN: open-sesame}, args: [--password, swordfish]}]")
    job = lab.job(
        "sys.exit(OOM if ATTEMPT == 1 else 'ValueError: %s %s' % (os.environ['HUB_TOKEN'], sys.argv[2]))"
    )
    result = lab.run("--", *job)
    assert result.each("evidence")[1] == ["ValueError: *** ***"]
    assert "sesame" not in str(result.record)
    assert "swordfish" not in str(result.record)


def test_a_secret_is_masked_before_a_long_text_is_cut(lab):
    lab.env["DB_PASSWORD"] = "correct horse battery staple"
    job = lab.job("""
        secret = os.environ["DB_PASSWORD"]
        send("Trouble", say="x" * 580 + secret)
        raise ValueError("x" * 570 + secret + "x" * 1390 + secret + "x" * 5000)
    """)
    assert "correct" not in json.dumps(lab.run("--", *job).record)
