"""Joins a ladder and a job into a plan."""

from launcher.knobs.command.program import Program, locate
from launcher.knobs.discovery.missing import not_found
from launcher.knobs.model import Job, Plan
from launcher.ladder.model import MEMORY_FRACTION, MICRO_BATCHES, Ladder


def make_plan(ladder: Ladder, job: Job) -> Plan:
    """Raises UserError for a declared binding that matches nothing, and never for the job's own files."""
    names = [name for name in ladder.changed_knobs if name not in (MEMORY_FRACTION, MICRO_BATCHES)]
    try:
        program = locate(job)
    except (OSError, ValueError):
        program = Program(job.folder, job.argv[1:], job.argv[0])
    if len(job.argv) == 1 and not (program.script or program.shell or ladder.knobs):
        return Plan(missing={name: not_found(name) for name in names})
    from launcher.knobs.discovery.planning import discover

    return discover(names, ladder, job, program)
