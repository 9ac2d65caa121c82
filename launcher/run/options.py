"""The options of a run, checked."""

from dataclasses import dataclass
from pathlib import Path

from launcher.gpus.request import GpuCount
from launcher.model.ladder import Ladder
from launcher.units import Size


@dataclass(frozen=True)
class Options:
    ladder: str | None = None
    gpus: GpuCount | None = None
    min_free: Size | None = None
    wait: float = 12 * 3600
    share: bool = False
    require_gpu: bool = False
    max_attempts: int = 12
    fidelity: str | None = None
    finish_within: float | None = None
    no_hooks: bool = False
    fresh: bool = False
    report: Path | None = None
    dry_run: bool = False
    # Given by the queue and by Slurm jobs. A run with this id that did not finish is continued.
    run_id: str | None = None

    def over(self, ladder: Ladder) -> Ladder:
        """A flag wins over the ladder's key of the same meaning."""
        return ladder._replace(
            fidelity=self.fidelity or ladder.fidelity,
            finish_within=ladder.finish_within if self.finish_within is None else self.finish_within,
            hooks=ladder.hooks and not self.no_hooks,
        )
