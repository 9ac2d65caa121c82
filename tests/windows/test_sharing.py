"""Leases and the queue, on stand-in cards."""

import json

from tests.lab import eventually
from tests.windows.wine import ON_WINE, SAFE_TRAIN

pytestmark = ON_WINE
HOLD = "announce(sys.argv[1], os.environ['CUDA_VISIBLE_DEVICES']); await_file('over')"


def test_a_lease_keeps_others_off_until_its_holder_is_killed(lab):
    lab.cards(1)
    job = lab.job(HOLD)
    holder = lab.start("--", *job, "first")
    assert lab.wait_for("first") == "0"
    refused = lab.run("--wait", "0s", "--", *job, "never")
    assert refused.code == 125
    assert f"pid {lab.records()[0]['pid']}" in refused.err
    waiter = lab.start("--", *job, "second")
    holder.kill()
    assert lab.wait_for("second") == "0"
    lab.write("over", "")
    assert lab.finish(waiter).code == 0


def test_a_nested_launcher_inherits_the_lease(lab):
    lab.cards(1)
    lab.write("over", "")
    inner = ["python", *SAFE_TRAIN, "--wait", "0s", "--", *lab.job(HOLD), "inner"]
    assert lab.run("--", *inner).code == 0
    assert lab.wait_for("inner") == "0"


def test_the_queue_fills_both_cards_and_cancels_a_running_job(lab):
    lab.cards(2)
    job = lab.job(f"""
        announce(sys.argv[1] + "-pid", os.getpid())
        print("━━ ёж")
        {HOLD}
    """)
    for name in ("first", "second"):
        assert lab.run("queue", "add", "--", *job, name).code == 0
    runner = lab.start("queue", "run")
    assert {lab.wait_for("first"), lab.wait_for("second")} == {"0", "1"}
    assert lab.run("queue", "cancel", 1).code == 0
    eventually(lambda: not lab.survivors("first-pid"))
    lab.write("over", "")
    lab.finish(runner)
    jobs = json.loads(lab.run("queue", "list", "--json").out)
    assert [job["state"] for job in jobs] == ["cancelled", "succeeded"]
    assert {log.read_bytes() for log in lab.home.glob("runs/*/attempt-1.log")} == {"━━ ёж\r\n".encode()}
