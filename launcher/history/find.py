"""The run that the user means."""

from launcher.errors import UserError
from launcher.history.shelf import Shelf
from launcher.history.summary import Summary
from launcher.record.model import Run

NO_RUNS = "No runs are on record yet. Start one with: safe-train -- python train.py"
_MOST_NAMED = 5


def find_id(shelf: Shelf, part: str | None) -> str:
    """A whole id, a part that only one id has, or None for the latest run."""
    if not part:
        if latest := shelf.newest(1):
            return latest[0].id
        raise UserError(shelf.warning() or NO_RUNS)
    matches = sorted((each for each in shelf.ids() if part in each), reverse=True)
    if part in matches or len(matches) == 1:
        return min(matches, key=len)
    if not matches:
        raise UserError(f"No run's id contains `{part}`. List them with: safe-train runs")
    named = ", ".join(matches[:_MOST_NAMED] + ["..."] * (len(matches) > _MOST_NAMED))
    raise UserError(f"`{part}` is in the ids of {len(matches):,} runs: {named}. Give more of it.")


def find_run(shelf: Shelf, part: str | None) -> tuple[Run, Summary]:
    run_id = find_id(shelf, part)
    if found := shelf.run(run_id):
        return found
    why = shelf.unreadable[run_id]
    raise UserError(
        f"Cannot read the record of run {run_id} ({why}). Its files are in {shelf.folder / run_id}."
    )
