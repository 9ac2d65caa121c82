import re
from html import unescape

import pytest

from launcher.results.history.labels import Label
from launcher.results.report.charts import Axis, lay_out
from tests.morning.browser import browse
from tests.morning.records import HOSTILE, HOUR, SLICED, make_run, shelve


def write_page(lab):
    assert lab.run("report", "--html", "page.html").code == 0
    return (lab.folder / "page.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_hostile_text_stays_text_in_a_browser(lab, server):
    lab.cards("8192")
    line = f'<img src="http://{server.address}/"><script>document.body.dataset.ran=1</script>'
    lab.run("--", *lab.job(f"raise ValueError({line!r})"), '" onmouseover="alert(1)')
    text = HOSTILE + "{{ 7 * 7 }}" + "W" * 400
    fields = dict.fromkeys(["folder", "host", "ladder", "reason", "advice", "slurm_job"], text)
    fields |= {name: [text] for name in ("command", "remarks", "warnings", "protected")}
    run = make_run(kinds=["gpu_oom", "other"], settings={text: text}, **fields)
    for attempt in run.attempts:
        attempt.phase, attempt.recoveries = text, [dict.fromkeys(SLICED, text)]
        attempt.evidence = attempt.changes = attempt.command = attempt.gpus = [text]
        attempt.cards[0].id = attempt.cards[0].name = attempt.cards[0].uuid = text
    shelve(lab.home, run, label=Label(1, text, 1, {text: text}, text, True))
    found = browse(lab, write_page(lab))
    assert (found["ran"], found["foreign"], found["overflow"], server.received) == (None, [], 0, [])
    assert set(found["links"]) == {"data:,", "#run-1", "#run-2"}
    spelled_out = text.translate({ord(each): ascii(each)[1:-1] for each in "\x1b\x07\u202e\udcff"})
    assert found["quotes"] == [f"ValueError: {line}", spelled_out, spelled_out]
    assert any('" onmouseover="alert(1)' in tip for tip in found["tips"])


@pytest.mark.slow
def test_the_browser_draws_attempts_and_memory_to_scale(lab):
    shelve(lab.home, make_run("saved", kinds=["gpu_init", "none"], began=9 * HOUR, each=HOUR))
    shelve(lab.home, make_run("broken", kinds=["other"], began=7 * HOUR - 1, each=2 * HOUR))
    found = browse(lab, write_page(lab))
    [card] = found["cards"]
    assert found["pills"] == ["Failed", "Rescued"]
    shares = [
        (bar[side] - card["left"]) / card["width"] for bar in found["bars"] for side in ("left", "right")
    ]
    assert shares == pytest.approx([0, 0.25, 0.25, 0.5, 0.5, 1], abs=0.01)
    assert [area["height"] / card["height"] for area in found["areas"]] == pytest.approx([0.5] * 3, abs=0.03)


def test_the_page_tells_the_whole_story_and_needs_nothing_else(lab):
    run = make_run(kinds=["gpu_oom", "gpu_oom"], advice="A larger card.", reason="No rung is left.")
    run.attempts[1].changes = ["batch_size 2 -> 1"]
    shelve(lab.home, run)
    shelve(lab.home, make_run("queued", kinds=[]))
    page = unescape(write_page(lab))
    facts = [
        "0 of 2 runs finished",
        "python r1.py",
        "Ran out of GPU memory",
        "a line about gpu_oom",
        "batch_size 2 -> 1",
    ]
    for fact in [*facts, "A larger card.", "No rung is left.", "8.0 GiB", "Waiting", "default-src 'none'"]:
        assert fact in page
    assert not re.search(r"<script|://|url\(|@import", page)


def test_an_empty_night_has_a_page_and_a_bad_path_an_error(lab):
    assert "No runs" in write_page(lab)
    result = lab.run("report", "--html", "missing/page.html")
    assert (result.code, "Cannot write missing/page.html" in result.err) == (125, True)


def test_attempts_that_overlap_get_rows_and_the_cpu_a_lane():
    runs = [make_run(began=began, each=100) for began in (900, 850, 700, 500)]
    runs[-1].attempts[0].cards = []
    chart = lay_out([(run, "finished") for run in runs], 0, 0)
    assert [(bool(lane.card), [bar.row for bar in lane.bars]) for lane in chart.lanes] == [
        (True, [0, 1, 0]),
        (False, [0]),
    ]


@pytest.mark.parametrize("seconds", [1, 45, 700, 15 * HOUR, 1000 * HOUR])
def test_an_axis_has_a_few_distinct_ticks(seconds):
    labels = [label for _, label in Axis(1.8e9, 1.8e9 + seconds).ticks()]
    assert 2 <= len(set(labels)) == len(labels) <= 9
