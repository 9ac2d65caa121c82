"""The geometry of the page's charts. Positions are percentages of a chart's width and height."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from launcher.model.run import Attempt, CardUse, Run, moment
from launcher.results.history.summary import Outcome
from launcher.results.report.words import ending
from launcher.units import MIB

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(_MINUTE * each for each in (1, 2, 5, 10, 15, 30)),
    *(_HOUR * each for each in (1, 2, 3, 6, 12)),
    *(_DAY * 2**each for each in range(14)),
)
_MOST_TICKS = 8


@dataclass(frozen=True)
class Axis:
    start: float
    end: float

    def at(self, time: float) -> float:
        return round(min(max((time - self.start) / max(self.end - self.start, 1e-3), 0), 1) * 100, 3)

    def ticks(self) -> Iterator[tuple[float, str]]:
        """At round local times."""
        step = next((each for each in _STEPS if self.end - self.start <= each * _MOST_TICKS), _STEPS[-1])
        midnight = datetime.fromtimestamp(self.start).replace(hour=0, minute=0, second=0, microsecond=0)
        time = self.start + (midnight.timestamp() - self.start) % step
        while time <= self.end:
            local = datetime.fromtimestamp(round(time))
            if step >= _DAY or not (local.hour or local.minute or local.second):
                yield self.at(time), f"{local.day} {local:%b}"
            else:
                yield self.at(time), f"{local:%H:%M:%S}" if step < _MINUTE else f"{local:%H:%M}"
            time += step


@dataclass(frozen=True)
class Bar:
    """One attempt on one card."""

    run: Run
    attempt: Attempt
    outcome: Outcome
    left: float
    width: float
    row: int  # above 0 where attempts overlap, as on a shared card
    memory: str  # the points of a polygon


@dataclass
class Lane:
    """A card, or the CPU of a host."""

    host: str
    card: CardUse | None
    bars: list[Bar] = field(default_factory=list)
    row_ends: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Chart:
    axis: Axis
    lanes: list[Lane]

    @property
    def has_memory(self) -> bool:
        return any(bar.memory for lane in self.lanes for bar in lane.bars)


def lay_out(runs: Sequence[tuple[Run, Outcome]], since: float, now: float) -> Chart | None:
    """None if no attempt went on after `since`."""
    spans = [
        (moment(attempt.started), moment(attempt.ended) if attempt.ended else now, attempt, run, outcome)
        for run, outcome in runs
        for attempt in run.attempts
    ]
    spans = sorted((span for span in spans if span[1] >= since), key=lambda span: span[0])
    if not spans:
        return None
    axis = Axis(max(spans[0][0], since), max(span[1] for span in spans))
    lanes: dict[str, Lane] = {}
    for start, end, attempt, run, outcome in spans:
        own = ending(attempt)[0]
        for card in attempt.cards or [None]:  # type: ignore[list-item]
            lane = lanes.setdefault(card.uuid if card else run.host, Lane(run.host, card))
            lane.bars.append(
                Bar(
                    run,
                    attempt,
                    outcome=outcome if own == "finished" and run.status == "succeeded" else own,
                    left=axis.at(start),
                    width=round(max(axis.at(end) - axis.at(start), 0), 3),
                    row=_take_row(lane.row_ends, start, end),
                    memory=_polygon(card, start, end, axis) if card else "",
                )
            )
    return Chart(axis, sorted(lanes.values(), key=_lane_order))


def _take_row(row_ends: list[float], start: float, end: float) -> int:
    row = next((index for index, busy_until in enumerate(row_ends) if busy_until <= start), len(row_ends))
    row_ends[row : row + 1] = [end]
    return row


def _polygon(card: CardUse, start: float, end: float, axis: Axis) -> str:
    """The top of the chart is the card's size. The last reading is taken to hold until the end."""
    if not card.total or not card.samples:
        return ""
    points = [
        (axis.at(min(start + seconds, end)), round(100 - min(mib * MIB / card.total, 1) * 100, 1))
        for seconds, mib in card.samples
    ]
    points = [(points[0][0], 100), *points, (axis.at(end), points[-1][1]), (axis.at(end), 100)]
    corners = [
        point
        for index, point in enumerate(points)
        if not 0 < index < len(points) - 1 or not points[index - 1][1] == point[1] == points[index + 1][1]
    ]
    return " ".join(f"{x:g},{y:g}" for x, y in corners)


def _lane_order(lane: Lane) -> tuple[str, bool, str]:
    """GPU 2 comes before GPU 10."""
    name = re.sub(r"\d+", lambda number: number[0].zfill(4), lane.card.id) if lane.card else ""
    return lane.host, not lane.card, name
