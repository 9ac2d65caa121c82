"""safe-train --dry-run"""

from launcher.run.dry_run import describe_run
from launcher.run.options import Options
from launcher.run.setup import set_up
from launcher.system.console import printable, tell


def show_dry_run(options: Options, command: list[str]) -> int:
    setup = set_up(options, command)
    for warning in setup.warnings:
        tell(warning, "warning")
    for line in describe_run(setup):
        print(printable(line))
    return 0
