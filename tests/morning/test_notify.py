import json
import socket

import pytest

from launcher.model.ladder import Notice
from launcher.results.notify.send import announce
from tests.lab import PYTHON, alive, eventually
from tests.morning.records import HOSTILE, make_run

LISTENER = """
    import json, os, sys
    heard = {name: text for name, text in os.environ.items() if name.startswith("SAFE_TRAIN_")}
    heard |= {"stdin": sys.stdin.buffer.read().decode(), "args": sys.argv[2:]}
    json.dump(heard, open(sys.argv[1], "w"))
"""


def send(run, *notices, secrets=(), **options):
    warnings = []
    announce(run, notices, secrets, warnings.append, **options)
    return warnings


def hear(lab, run, secrets=(), **notice):
    heard = lab.folder / "heard"
    command = (PYTHON, str(lab.write("listener.py", LISTENER)), str(heard), "$SAFE_TRAIN_TEXT; *")
    assert send(run, Notice(command=command, **notice), secrets=secrets) == []
    return json.loads(heard.read_text()) if heard.exists() else None


def test_a_rescue_reaches_a_server_through_apprise(server):
    run = make_run(kinds=["gpu_oom", "none"], settings={"batch_size": 16}, effective_batch_kept=False)
    assert send(run, Notice(url=f"json://{server.address}/hook")) == []
    [sent] = server.received
    assert (sent["title"], sent["type"]) == ("Finished, changed: r1.py", "warning")
    for fact in ("20m, 10m lost in 1 failed attempt", "Settings: batch_size 16", "safe-train show r1"):
        assert fact in sent["message"]


def test_log_text_is_escaped_for_a_service_that_reads_html(server):
    run = make_run(kinds=["other"])
    run.attempts[0].evidence = [HOSTILE]
    assert send(run, Notice(url=f"json://{server.address}/?format=html")) == []
    message = server.received[0]["message"]
    assert "&lt;script&gt;" in message
    assert "<script" not in message
    assert "<img" not in message


@pytest.mark.parametrize(
    ("kinds", "event"), [(["none"], "success"), (["gpu_busy", "none"], "rescue"), (["other"], "failure")]
)
def test_a_command_hears_only_its_events(lab, kinds, event):
    run = make_run(kinds=kinds)
    assert hear(lab, run, on=Notice().on - {event}) is None
    heard = hear(lab, run, on={event})
    assert (heard["SAFE_TRAIN_EVENT"], heard["SAFE_TRAIN_RUN"]) == (event, "r1")
    assert heard["stdin"] == f"{heard['SAFE_TRAIN_TITLE']}\n{heard['SAFE_TRAIN_TEXT']}\n"


def test_a_run_that_was_stopped_is_not_announced(lab):
    assert hear(lab, make_run(status="interrupted")) is None


def test_a_command_gets_text_as_text_and_without_secrets(lab):
    run = make_run(kinds=["other"], command=["train", "a\nBcc: x", "it's-s3cret"], advice="x" * 10**6)
    run.attempts[0].evidence = [HOSTILE, "\0\n~!touch ran", "it's-s3cret @everyone <!channel>"]
    heard = hear(lab, run, secrets=["it's-s3cret"])
    assert heard["args"] == ["$SAFE_TRAIN_TEXT; *"]
    assert heard["SAFE_TRAIN_TITLE"] == r"Failed: train 'a\nBcc: x' '***'"
    assert "$(touch ran)" in heard["stdin"]
    assert len(heard["stdin"]) < 2000
    for unwanted in ("s3cret", "\x1b", "\n~", "@everyone", "<!channel"):
        assert unwanted not in heard["stdin"]


@pytest.mark.slow
def test_each_broken_route_costs_one_warning_and_spares_the_others(server, capfd):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        warnings = send(
            make_run(),
            Notice(url=f"json://me:s3cret@127.0.0.1:{deaf.getsockname()[1]}/s3cret"),
            Notice(url=f"json://me:s3cret@{server.address}/refuse"),
            Notice(url="nosuch://s3cret"),
            Notice(command=("no-such-program", "s3cret")),
            Notice(command=(PYTHON, "-c", "import sys; sys.exit('s3cret')")),
            Notice(url=f"json://{server.address}/fine"),
            patience=300,
        )
    causes = ["not be reached", "refused", "does not understand", "could not be started", "exit code 1"]
    assert [cause in warning for cause, warning in zip(causes, warnings, strict=True)] == [True] * 5
    assert "s3cret" not in "".join([*warnings, *capfd.readouterr()])
    assert len(server.received) == 2


def test_a_silent_endpoint_is_given_up_on(server):
    warnings = send(make_run(), Notice(url=f"json://{server.address}/hang?rto=9999"), patience=1.5)
    assert warnings == ["The notification through json:// failed: it was not done after 1.5s."]


def test_a_hanging_command_is_ended_with_its_children(lab):
    pid = lab.folder / "pid"
    notice = Notice(command=("sh", "-c", 'sleep 600 & echo $! >"$0"; wait', str(pid)))
    for patience in (0.5, 5, 50):
        [warning] = send(make_run(), notice, patience=patience)
        if pid.exists() and pid.read_text():
            break
    lab.adopt(int(pid.read_text()))
    assert "not done after" in warning
    eventually(lambda: not alive(int(pid.read_text())))


def test_without_apprise_the_warning_says_how_to_get_it(lab, server, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(lab.write("hidden/apprise.py", "raise ImportError").parent))
    [warning] = send(make_run(), Notice(url=f"json://{server.address}"))
    assert "pip install apprise" in warning


def test_remembered_settings_are_a_rescue_with_its_fidelity(lab):
    heard = hear(lab, make_run(settings={"batch_size": 8}, effective_batch_kept=False))
    assert heard["SAFE_TRAIN_EVENT"] == "rescue"
    assert heard["SAFE_TRAIN_TEXT"].startswith("Fidelity: changed")


def test_a_recovery_in_place_is_a_rescue(lab):
    run = make_run(kinds=["none"])
    run.attempts[0].recoveries = [{"remedy": "recompute", "value": True, "fidelity": "exact"}]
    heard = hear(lab, run)
    assert (heard["SAFE_TRAIN_EVENT"], "Rescued in place: recompute" in heard["stdin"]) == ("rescue", True)


def test_a_service_with_a_limit_gets_the_advice_and_no_more_than_it_takes(server, lab, monkeypatch):
    limit = "from apprise.plugins.custom_json import NotifyJSON; NotifyJSON.body_maxlen = 160"
    monkeypatch.setenv("PYTHONPATH", str(lab.write("short/sitecustomize.py", limit).parent))
    run = make_run(kinds=["other"], advice="Mend line 3.", remarks=["x" * 300] * 5)
    assert send(run, Notice(url=f"json://{server.address}/")) == []
    [sent] = server.received
    assert sent["message"].startswith("What to try: Mend line 3.")
    assert len(sent["message"]) <= 160
