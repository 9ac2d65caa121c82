import shlex
import stat

import pytest

from launcher.record.secrets import mask_command, scrub, secret_values
from tests.lab import PYTHON


@pytest.mark.parametrize(
    "masked",
    [
        "--token ***",
        "--hf_token=***",
        "--apiKey ***",
        "-password ***",
        "--wandb-key *** --lr 1",
        "--slack-webhook ***",
        "+logger.api_key=***",
        "env PGPASSWORD=*** psql",
        "--data postgres://me:***@db/x",
        "sh -c 'train --secret *** && DB_PASS=*** eval'",
        "curl -H 'Authorization: Bearer ***'",
    ],
)
def test_secret_arguments_are_masked(masked):
    typed = shlex.split(masked.replace("***", "hunter22"))
    assert mask_command(typed) == scrub(mask_command(typed), []) == shlex.split(masked)
    assert secret_values(typed, {}) == ["hunter22"]


@pytest.mark.parametrize(
    "command",
    [
        "--tokenizer bert-base --max-tokens 512 --tokenizer=gpt2 --token-dropout 0.1",
        "--pad-token [PAD] --eos_token=</s> --forward-pass fused --bypass x",
        "--key image --label-key class --author me --password-file p.txt --use-auth-token --lr 1",
        "--out runs/task-Adaptation-with-a-very-long-name-indeed --model hf_Bert",
    ],
)
def test_other_arguments_are_left_alone(command):
    words = command.split()
    assert mask_command(words) == words
    assert scrub(command, secret_values(words, {"PWD": "bert-base"})) == command


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("unrecognized arguments: --password abc", "unrecognized arguments: --password ***"),
        ("401 for https://me:abc@hub/x", "401 for https://me:***@hub/x"),
        ("rejected hf_" + "aB" * 17, "rejected hf_***"),
        ("SyntaxError: invalid token: oops", "SyntaxError: invalid token: oops"),
    ],
)
def test_a_quoted_line_loses_what_is_plainly_a_secret(line, shown):
    assert scrub(line, []) == shown


@pytest.mark.slow
def test_secrets_and_the_environment_stay_out_of_records_reports_and_notifications(lab, server):
    lab.write("keep.py", "import sys; open('heard', 'w').write(sys.stdin.read())")
    lab.ladder(f"""
        ladder: [{{batch_size: halve, env: {{STORE_PASSWORD: canary-rung}}}}]
        notify: ["json://me:canary-url@{server.address}/", {{command: [{PYTHON}, keep.py]}}]
    """)
    job = lab.job("""
        assert ATTEMPT > 1, OOM
        raise ValueError("refused %s %s" % (os.environ["HF_TOKEN"], option("--api-key")))
    """)
    args = ["--batch-size", 8, "--api-key", "canary-flag", "--tokenizer", "bert", "--max-tokens", 512]
    env = {"HF_TOKEN": "canary-secret", "CANARY_NAME": "canary-plain"}
    result = lab.run("--report", "copy.json", "--", *job, *args, env=env, umask=0)
    assert result.record["attempts"][-1]["evidence"] == ["ValueError: refused *** ***"]
    lab.run("report", "--html", "page.html", env=env, umask=0)
    files = [
        *lab.home.glob("runs/*/record.json"),
        *(lab.folder / n for n in ("copy.json", "page.html", "heard")),
    ]
    texts = [path.read_text() for path in files] + [server.received[0]["message"]]
    texts += [lab.run(verb, env=env).out for verb in ("runs", "show", "report")]
    for text in texts:
        assert "canary" not in text.lower()
        assert all(word in text for word in ("***", "bert", "512"))
    for path in (lab.home, lab.home / "runs", files[0].parent, files[0], lab.folder / "page.html"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
