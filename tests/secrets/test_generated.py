"""Made-up secrets, in every way that a command or an error is known to carry one."""

import json
import shlex
import string
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launcher.diagnosis.catalogue import catalogue
from launcher.diagnosis.scanner import Scanner
from launcher.diagnosis.verdict import Circumstances, judge
from launcher.record.secrets import mask_command, scrub, secret_values

# Every secret starts and ends with these letters, which no template holds. So a part that leaks shows.
MARK = "Qz"
few = settings(max_examples=25, deadline=None)


def made_of(characters, least):
    return st.text(characters, min_size=least, max_size=40).map(lambda text: f"{MARK}7{text}{MARK}")


keys = made_of(string.ascii_letters + string.digits + "_-", 16)
url_passwords = made_of("abcXYZ012@/:#?!$%+=", 1)
passwords = made_of(string.ascii_letters + string.punctuation + " ", 1)

KEYS_IN_TEXT = [
    *(f"403 for https://s.example/a.tar?v=1&{name}={{}}&se=2" for name in ("sig", "X-Amz-Signature", "key")),
    *(f"GET /v1?{name}={{}}" for name in ("api_key", "access_token", "X-Goog-Credential", "AWSAccessKeyId")),
    "POST https://hooks.slack.com/services/T0/B0/{} failed",
    "headers={{'Authorization': 'Bearer {}'}}",
    "KAGGLE_KEY={} was refused",
    "environ({{'SERVICE_KEY': '{}'}})",
    "Command '['wandb', 'login', '{}']' returned 1",
    "Command '['fit', '--hub-token', '{}']' returned 1",
    "api_key: {}",
]
KEYS_IN_COMMANDS = [
    "fit WANDB.API_KEY {}",
    "fit --set hub.token {}",
    "fit --key {}",
    "fit --service-key={}",
    "env ROBOFLOW_KEY={} fit",
    "sh -c 'wandb login {} && fit'",
    "sh -c 'fit db.password {}'",
    "fit --data=https://s.example/a?sig={}",
    "fit 'https://s.example/a?token={}&v=1'",
]


@few
@given(keys)
def test_a_key_in_a_line(key):
    assert [form for form in KEYS_IN_TEXT if MARK in scrub(form.format(key), [])] == []


@few
@given(keys)
def test_a_key_in_a_command_is_masked_there_and_wherever_it_is_quoted(key):
    for form in KEYS_IN_COMMANDS:
        argv = shlex.split(form.format(key))
        assert MARK not in " ".join(mask_command(argv)), form
        assert scrub(f"refused {key}", secret_values(argv, {})) == "refused ***", form


@few
@given(url_passwords, st.sampled_from(["me", "me@lab.example", ""]))
def test_a_password_in_a_url(password, user):
    password = password.replace("://", ":/")
    url = f"postgres://{user}:{password}@db:5432/x"
    shown = f"postgres://{user}:***@db:5432/x"
    assert (scrub(f"no {url} here", []), mask_command([url])) == (f"no {shown} here", [shown])
    assert scrub(f"bad {password}", secret_values([], {"DATABASE_URL": url})) == "bad ***"


@few
@given(passwords, st.sampled_from(["password", "db_passwd", "client_secret", "token", "apiKey"]))
def test_a_quoted_password_in_an_error(password, name):
    fields = {name: password, "host": "db"}
    for line in (repr(fields), json.dumps(fields), f"Login({name}={password!r}, host='db')"):
        shown = scrub(f"ValueError: {line}", [])
        assert (MARK in shown, "host" in shown) == (False, True), line


@few
@given(passwords)
def test_a_known_password_however_it_is_spelled(password):
    secrets = secret_values([], {"DB_PASSWORD": password})
    for spelled in (password, repr(password), quote(password, safe=""), " ".join(password.split())):
        assert MARK not in scrub(f"refused {spelled}", secrets)


@few
@given(keys, st.sampled_from(["KAGGLE_KEY", "MY_SERVICE_KEY", "GITHUB_PAT"]))
def test_a_variables_value_whole_or_cut_short(key, name):
    secrets = secret_values([], {name: key})
    assert (
        scrub(f"refused {key}, {key[:9]}... and ...{key[-9:]}", secrets) == "refused ***, ***... and ...***"
    )


@pytest.mark.parametrize("lead", ["", "'password': '"], ids=["known", "by its name"])
def test_a_secret_is_masked_wherever_a_long_line_is_cut(lead):
    secret = f"{MARK}!" * 12
    signatures, secrets = catalogue(), [secret] * (not lead)
    lines = [f"ValueError: {'x' * n} {lead}{secret}' {'y' * 99}" for n in range(540, 590, 5)]
    lines += [
        f"{'x' * 400} {lead}{secret}' {'y' * n} CUDA out of memory {'y' * 999}" for n in range(110, 150, 5)
    ]
    lines += [f"{'x' * n} {lead}{secret}' {'y' * 99}" for n in range(560, 590, 5)]
    for line in lines:
        scanner = Scanner(signatures, secrets)
        scanner.feed(line.encode())
        evidence = judge(scanner.finish(), Circumstances(1)).evidence
        assert evidence
        assert MARK not in scrub(" ".join(evidence), secrets)


@pytest.mark.parametrize(
    "text",
    [
        "fit --level token data.txt --sort-key validation_accuracy --key checkpoints/epoch_0012.pt",
        "fit http://localhost:8080/@me docker://lab/fit:v1@sha256:0a https://s.example/a?page=2",
        "KeyError: 'encoder.layers.0.attention.weight'",
        "Missing key encoder.layers.11.attention.weight",
        "Unexpected key(s) in state_dict: 'fc1.weight', use_auth_token=None",
    ],
)
def test_ordinary_text_is_left_alone(text):
    env = {"LABEL_KEY": "validation_accuracy", "SSH_KEY": "/home/me/.ssh/id_ed25519"}
    assert scrub(text, secret_values(text.split(), env)) == text
