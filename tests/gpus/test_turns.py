"""Launchers that share cards, and those that wait for them."""

import os
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from launcher.gpus.cards import Card
from launcher.gpus.choice import CardState, Hold, Waiter, kept_cards
from launcher.gpus.leases import short
from launcher.system import Post
from tests.lab import PYTHON, ROOT, eventually

pytestmark = pytest.mark.slow


def test_sharers_are_spread_and_as_many_start_as_fit(lab, machine):
    lab.cards("8192", "8192")
    options = ["--share", "--min-free", "3GiB"]
    # What the first has taken of its promise must not count twice.
    jobs = [machine.hold(f"j{n}", *options, body="use(0, 2500)" * (n == 0)) for n in range(5)]
    assert [sorted(machine.card_of(f"j{n}") for n in pair) for pair in ((0, 1), (2, 3))] == [["0", "1"]] * 2
    assert "of the free memory is promised" in machine.said("j4")
    assert [sum(job["promised"] for job in card["jobs"]) for card in machine.listing()] == [6 * 2**30] * 2
    machine.let_go("j3", jobs[3])
    assert machine.card_of("j4") == machine.card_of("j3")


def test_a_small_job_fills_a_gap_but_does_not_starve_a_large_one(lab, machine):
    lab.cards("4096", "4096")
    first = machine.hold("first")
    large = machine.hold("large", "--gpus", 2, env={"SAFE_TRAIN_HOME": str(lab.root / "another-user")})
    filler = machine.hold("filler")
    assert machine.is_up("filler")
    machine.hold("late")
    listing = lab.run("gpus").out.splitlines()[0]
    assert "taken by another safe-train: first.py, under " in listing
    assert listing.index("awaited by large.py") < listing.index("awaited by late.py")
    machine.let_go("first", first)
    assert "kept for large.py" in lab.run("--wait", 0, "--", "true").err
    machine.let_go("filler", filler)
    assert (machine.card_of("large"), machine.is_up("late")) == ("0,1", False)
    machine.let_go("large", large)
    assert machine.card_of("late")


def test_one_that_is_suspended_keeps_nobody_waiting(lab, machine):
    lab.cards("4096")
    first, stopped = machine.hold("first"), machine.hold("stopped")
    os.kill(stopped.pid, signal.SIGSTOP)
    machine.let_go("first", first)
    assert lab.run("--", "true").code == 0
    os.kill(stopped.pid, signal.SIGCONT)
    eventually(lambda: machine.is_up("stopped"))


def test_a_launcher_in_another_container_is_not_taken_for_a_parent(lab, machine):
    """There it is process 1, which here is everyone's ancestor."""
    lab.cards("4096")
    card = short(machine.listing()[0]["uuid"])
    posts = [Post("from,5,1,7,"), Post(f"hold,{card},5,0")]
    try:
        assert lab.run("--wait", 0, "--", "true").code == 125
    finally:
        for post in posts:
            post.release()


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 9)), min_size=1, max_size=30))
def test_nobody_waits_for_more_than_the_earlier_jobs_and_one_later(jobs):
    """One job comes at each tick, and the latest always looks first."""
    cards = [Card(str(n), total=10, free=10) for n in range(4)]
    sizes = {card.key: 1 for card in cards}
    waiting, running, ends, clock = [], {}, {}, 0
    while len(ends) < len(jobs):
        running = {key: ticket for key, ticket in running.items() if ends[ticket] > clock}
        waiting += [Waiter(0, clock, count, False, sizes) for count, _ in jobs[clock : clock + 1]]
        for job in waiting[::-1]:
            states = [CardState(c, (Hold(0, running[c.key]),) if c.key in running else ()) for c in cards]
            kept = kept_cards(states, [each for each in waiting if each.ticket < job.ticket])
            free = [key for key in sizes if key not in running and key not in kept]
            if len(free) >= job.gpus:
                running |= dict.fromkeys(free[: job.gpus], job.ticket)
                ends[job.ticket] = clock + jobs[job.ticket][1]
                waiting.remove(job)
        clock += 1
        assert clock < 400
    for ticket, (_, length) in enumerate(jobs):
        assert ends[ticket] - length <= max([ticket, *(ends[n] for n in range(ticket))]) + 9


def test_random_mixes_of_jobs_keep_their_records_and_promises(lab):
    soak = lab.finish(lab.spawn([PYTHON, ROOT / "scripts" / "soak-cards", "2"]))
    assert (soak.code, soak.out.endswith(" 0 faults\n")) == (0, True), soak.out + soak.err
