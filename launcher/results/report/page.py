"""The night's report as one web page, which runs no script and fetches nothing."""

import shlex
import time
from dataclasses import dataclass
from pathlib import Path

import jinja2

from launcher.model.run import Run
from launcher.results.history.night import Night
from launcher.results.history.records import Records
from launcher.results.history.summary import Summary, moment
from launcher.results.report import words
from launcher.results.report.charts import Chart, lay_out
from launcher.units import format_duration, format_size


@dataclass(frozen=True)
class Entry:
    number: int  # in the order of their start
    title: str
    run: Run
    brief: Summary
    chart: Chart | None


def night_page(night: Night, records: Records, limit: int) -> str:
    now = time.time()
    found = list(filter(None, (records.run(brief.id) for brief in words.most_urgent(night.runs, limit))))
    titles = words.titles([brief for _, brief in found])
    in_order = sorted(found, key=lambda pair: moment(pair[0].started))
    numbers = {run.id: number for number, (run, _) in enumerate(in_order, 1)}
    entries = {
        run.id: Entry(numbers[run.id], titles[run.id], run, brief, lay_out([(run, brief.outcome)], 0, now))
        for run, brief in found
    }
    return _template().render(
        night=night,
        entries=entries,
        unstarted=night.unstarted[:limit],
        timeline=lay_out([(run, brief.outcome) for run, brief in found], night.since, now),
        several_hosts=len({run.host for run, _ in found if run.attempts}) > 1,
        warning=records.warning(),
        now=now,
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(duration=format_duration, size=format_size, command=shlex.join)
    return environment.get_template("page.html", globals={"words": words})


def _shown(value: object) -> object:
    """Escaping deals with markup. This deals with control characters."""
    return words.visible(value) if type(value) is str else value
