"""The night's report as one web page, which runs no script and fetches nothing."""

import shlex
import time
from dataclasses import dataclass
from pathlib import Path

import jinja2

from launcher.model.run import Run, moment
from launcher.results.history.night import Night
from launcher.results.history.records import Records
from launcher.results.history.summary import Summary
from launcher.results.report import sweeps, words
from launcher.results.report.charts import Chart, lay_out
from launcher.run.narration import elapsed
from launcher.units import format_duration, format_size


@dataclass(frozen=True)
class Section:
    number: int  # in the order of their start
    mark: str  # the number that the reader sees
    title: str
    run: Run
    brief: Summary
    chart: Chart | None


def night_page(night: Night, records: Records, limit: int) -> str:
    now = time.time()
    single, waiting = sweeps.outside_sweeps(night)
    chosen = [
        *words.most_urgent(single, limit),
        *words.most_urgent([r for r in night.runs if r.sweep], limit),
    ]
    found = list(filter(None, (records.run(brief.id) for brief in chosen)))
    titles = words.titles([brief for _, brief in found], numbered=False)
    in_order = sorted(found, key=lambda pair: moment(pair[0].started))
    numbers = {run.id: number for number, (run, _) in enumerate(in_order, 1)}
    # A number that is not the job's would be taken for it.
    queued = any(brief.job for _, brief in found)
    marks = {run.id: str(brief.job or "") if queued else str(numbers[run.id]) for run, brief in found}
    entries = {
        run.id: Section(
            numbers[run.id],
            marks[run.id],
            titles[run.id],
            run,
            brief,
            lay_out([(run, brief.outcome)], 0, now),
        )
        for run, brief in found
    }
    listed = [entry for entry in entries.values() if not entry.brief.sweep]
    return _template().render(
        mixed=sweeps.mixed_settings(night),
        sweeps=sweeps.tables(night),
        listed=listed,
        # A sweep's table says all there is to say of a run to which nothing happened.
        detailed={i: e for i, e in entries.items() if not e.brief.sweep or e.brief.outcome != "finished"},
        left_out=len(single) + len(waiting) - len(listed) - len(waiting[:limit]),
        undrawn=len(night.runs) - len(entries),
        night=night,
        entries=entries,
        unstarted=waiting[:limit],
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
    environment.filters.update(
        duration=format_duration, elapsed=elapsed, size=format_size, command=shlex.join
    )
    return environment.get_template("page.html", globals={"words": words})


def _shown(value: object) -> object:
    """Escaping deals with markup. This deals with control characters."""
    return words.visible(value) if type(value) is str else value
