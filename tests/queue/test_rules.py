"""The pure parts: grids, names and turns."""

from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from launcher.batch.queue import turns
from launcher.batch.queue.clearing import clear
from launcher.batch.queue.entry import CPU_DEMAND, Entry, Order
from launcher.batch.queue.grid import combinations, fill, filled, read_grid
from launcher.batch.queue.naming import Names, checked_name
from launcher.batch.queue.view import View
from launcher.errors import UserError
from launcher.model.job import Job
from launcher.run.options import Options


def order(*argv):
    return Order(Job(argv, Path(), {}), Options())


def queue_of(*jobs):
    return {number: Entry(number, [], "", **fields) for number, fields in enumerate(jobs, 1)}


def stored(store, *jobs):
    return store.add_all([(entry, order("true")) for entry in queue_of(*jobs).values()])


def test_a_grid_is_every_combination_and_a_quoted_value_keeps_its_comma():
    assert combinations(read_grid(['size="3,3",5', "opt.lr=a=b, c"])) == [
        {"size": size, "opt.lr": lr} for size in ("3,3", "5") for lr in ("a=b", "c")
    ]


@pytest.mark.parametrize("axes", [["lr"], ["lr="], ["=1"], ["lr=1,,2"], ["lr=1,1"], ["a=1", "a=2"], ['a="1']])
def test_a_malformed_grid_is_refused(axes):
    with pytest.raises(UserError, match="--grid"):
        read_grid(axes)


def test_a_huge_grid_is_refused_before_it_is_made():
    with pytest.raises(UserError, match="10,000,000,000 jobs"):
        combinations({key: [*"0123456789"] for key in "abcdefghij"})


@given(st.text())
def test_a_value_is_filled_in_once_and_whole(value):
    assert fill("{a}|{b}|${a}|{}|{c}", {"a": value, "b": "{a}"}) == value + "|{a}|${a}|{}|{c}"


@pytest.mark.parametrize("shell", [("sh", "-c"), ("env", "A=1", "/bin/bash", "-lc")])
def test_a_value_never_becomes_part_of_a_shells_program(shell):
    with pytest.raises(UserError, match="Pass it as an argument"):
        filled(order(*shell, "echo {x}"), {"x": "a; touch b"})
    assert filled(order(*shell, "echo {x}"), {"x": "0.1"}).job.argv[-1] == "echo 0.1"
    assert filled(order(*shell, 'echo "$1"', "sh", "{x}"), {"x": "a; b"}).job.argv[-1] == "a; b"


@pytest.mark.parametrize("name", ["7", "5-9", "", "-x", "a\nb", "x" * 300])
def test_a_name_cannot_pass_for_a_number_or_an_option(name):
    with pytest.raises(UserError, match="--name"):
        checked_name(name)


def test_numbers_ranges_and_names(store):
    stored(store, {"name": "train"}, {}, {"name": "train"})
    names = Names(store)
    assert [names.ids(word) for word in ("2", "2-999999999999", "train")] == [[2], [2, 3], [1, 3]]
    for word, said in [("9", "no job 9"), ("3-2", "backwards"), ("7-9", "from 7 to 9"), ("trian", "`train`")]:
        with pytest.raises(UserError, match=said):
            names.existing([word])


def test_a_failure_blocks_all_that_comes_after_it_and_says_why():
    entries = queue_of({"state": "failed"}, {"after": [1]}, {"after": [2]}, {"after": [9]}, {})
    assert turns.blocked(entries) == {
        2: "It waits for job 1, which failed. It starts once a retry succeeds.",
        3: "It waits for job 2, which cannot start.",
        4: "It waits for job 9, which the queue no longer has. Cancel it, and add it again.",
    }


@given(st.lists(st.tuples(st.sets(st.integers(1, 12), max_size=2), st.integers(-1, 1)), max_size=12))
def test_no_job_is_ordered_before_its_dependency_and_none_is_passed_over(jobs):
    entries = queue_of(*({"after": sorted(after), "priority": priority} for after, priority in jobs))
    ids = [entry.id for entry in turns.in_order(entries)]
    assert all(set(entries[number].after) <= set(ids[:place]) for place, number in enumerate(ids))
    assert all(not set(entries[number].after) <= set(ids) for number in turns.blocked(entries))
    assert sorted([*ids, *turns.blocked(entries)]) == [*entries]
    assert [entry.id for entry in turns.line(entries)] == ids[:1]


def test_the_line_has_one_job_of_each_demand_and_always_one_for_the_cpu():
    entries = queue_of(*({"demand": 10 + n // 2} for n in range(20)), *[{"demand": CPU_DEMAND}] * 2)
    assert [entry.id for entry in turns.line(entries)] == [1, 3, 5, 7, 21]


def test_clearing_strands_no_job(store):
    stored(store, {"state": "succeeded"}, {"state": "failed"}, {"after": [1, 2]}, {"state": "failed"})
    cleared, refusals = clear(store, [1, 2, 4])
    assert (cleared, store.get(3).after) == ([1, 4], [2])
    assert "Kept job 2, which job 3 waits for" in refusals[0]


def test_while_nothing_changes_a_view_reads_no_entry(store, monkeypatch):
    first, _ = stored(store, {}, {})
    view, reads, get = View(store), [], store.get
    assert view.settle()
    monkeypatch.setattr(store, "get", lambda number: reads.append(number) or get(number))
    assert ([view.settle() for _ in range(5)], reads) == ([False] * 5, [])
    store.put(replace(first, priority=3))
    assert (view.settle(), view.entries[1].priority) == (True, 3)
