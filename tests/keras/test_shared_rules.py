"""The rules that every framework's rescue shares. They need no framework."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from launcher.inside.safe_train_inside.protocol import Applied, JobConfig
from launcher.inside.safe_train_inside.rescue import loop, slicing


@given(st.integers(0, 300), st.integers(1, 40))
def test_the_slices_cover_the_batch_and_differ_by_one_example_at_most(rows, slices):
    spans = slicing.spans(rows, slices)
    assert [row for span in spans for row in span] == list(range(rows))
    assert len(spans) == min(rows, slices)
    assert all(0 <= len(spans[0]) - len(span) <= 1 for span in spans)


class Counted(loop.Remedy):
    def __init__(self, name, most):
        self.name, self.most, self.count = name, most, 1

    def take(self, value):
        count = slicing.more(self.count, self.most, value, leap=True)
        self.count = count or self.count
        return bool(count)


class Hungry(loop.Step):
    def __init__(self, needs):
        self.remedies, self.needs, self.done = [Counted("a", 2), Counted("b", 16)], needs, []

    def run(self):
        self.done.append("a{} b{}".format(*(each.count for each in self.remedies)))
        if self.done[-1] != self.needs:
            raise MemoryError
        return "result"

    def undo(self, error):
        self.done.append("undo")
        return isinstance(error, MemoryError)

    def applied(self):
        return [Applied(remedy="a")]


@pytest.mark.parametrize(
    ("ladder", "runs"),
    [
        ([["a", True], ["b", "double"]], ["a2 b1", "a2 b4", "a2 b8"]),
        ([["b", "double"], ["a", True]], ["a1 b4", "a1 b8", "a1 b16", "a2 b16"]),
        ([["b", 3], ["c", True], ["b", 64]], ["a1 b3", "a1 b16"]),
    ],
)
def test_a_step_is_undone_and_done_again_in_the_ladders_order(ladder, runs):
    step = Hungry(runs[-1])
    assert loop.Rescue(JobConfig(in_place=ladder), step.remedies).retry(step, MemoryError()) == "result"
    assert step.done == [each for run in runs for each in ("undo", run)]


@pytest.mark.parametrize(("error", "done"), [(MemoryError(), 3), (ValueError(), 1)])
def test_a_step_that_cannot_be_rescued_is_left_undone(error, done):
    step = Hungry(None)
    with pytest.raises(loop.GaveUp):
        loop.Rescue(JobConfig(in_place=[["a", True]]), step.remedies).retry(step, error)
    assert (len(step.done), step.done[-1]) == (done, "undo")
