"""Joins a ladder and a job into a plan."""

from launcher.command.program import Program, locate
from launcher.discovery.missing import not_found
from launcher.model.job import Job, Plan
from launcher.model.ladder import LOADER_WORKERS, Ladder
from launcher.remedies.table import remedy


def make_plan(ladder: Ladder, job: Job) -> Plan:
    """Raises UserError for a declared binding that matches nothing, and never for the job's own files."""
    names = [name for name in ladder.changed_knobs if remedy(name).bound]
    try:
        program = locate(job)
    except (OSError, ValueError):
        program = Program(job.folder, job.argv[1:], job.argv[0])
    if len(job.argv) == 1 and not (program.script or program.shell or ladder.knobs):
        return Plan(missing={name: not_found(name) for name in names if name != LOADER_WORKERS})
    from launcher.discovery.discover import discover

    return discover(names, ladder, job, program)
