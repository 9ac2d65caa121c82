"""The run that the user means."""

from launcher.errors import UserError
from launcher.model.run import Run
from launcher.results.history.records import Records
from launcher.results.history.summary import Summary

NO_RUNS = "No runs are on record yet. Start one with: safe-train -- python train.py"
_MOST_NAMED = 5


def find_id(records: Records, part: str | None) -> str:
    """A whole id, a part that only one id has, or None for the latest run."""
    if not part:
        if latest := records.newest(1):
            return latest[0].id
        raise UserError(records.warning() or NO_RUNS)
    matches = sorted((each for each in records.ids() if part in each), reverse=True)
    if part in matches or len(matches) == 1:
        return min(matches, key=len)
    if not matches:
        raise UserError(f"No run's id contains `{part}`. List them with: safe-train runs")
    named = ", ".join(matches[:_MOST_NAMED] + ["..."] * (len(matches) > _MOST_NAMED))
    raise UserError(f"`{part}` is in the ids of {len(matches):,} runs: {named}. Give more of it.")


def find_run(records: Records, part: str | None) -> tuple[Run, Summary]:
    run_id = find_id(records, part)
    if found := records.run(run_id):
        return found
    why = records.unreadable[run_id]
    raise UserError(
        f"Cannot read the record of run {run_id} ({why}). Its files are in {records.folder / run_id}."
    )
