"""Ends a job whose launcher and reaper were killed together. It runs as a script: JOB BORN_BY GRACE."""

import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

_KILL_PATIENCE = 10
_CLOCK_SLACK = 2  # the kernel gives the time of its boot in whole seconds


def main(pid: int, born_by: float, grace: float) -> None:
    sys.path.append(str(Path(__file__).parents[3]))
    from launcher.system.census import Census, is_alive

    try:
        job = psutil.Process(pid)
        if job.create_time() > born_by + _CLOCK_SLACK:  # the job is gone, and another process has its id
            return
    except psutil.Error:
        return
    census = Census(pid)
    left = [job, *census.members()]
    for process in left:
        with suppress(psutil.Error):
            process.terminate()
            process.resume()
    kill_at = time.monotonic() + grace
    while left and time.monotonic() < kill_at + _KILL_PATIENCE:
        time.sleep(0.05)
        left = [job] * is_alive(job) + census.members()
        for process in left if time.monotonic() >= kill_at else ():
            with suppress(psutil.Error):
                process.kill()


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3]))
