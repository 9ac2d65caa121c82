"""How many cards a distributed launcher's own arguments ask for."""

import re
from collections.abc import Sequence

# Each launcher's flags for the processes on this machine, the surest first.
LAUNCHERS = {
    "torchrun": ("--nproc-per-node", "--nproc"),
    "accelerate": ("--num-processes",),
    "deepspeed": ("--num-gpus", "--num-accelerators"),
    "mpiexec": ("--npernode", "-npernode", "-ppn", "-N", "-n", "-np", "--np", "--n", "-c"),
    "horovodrun": ("-np", "--num-proc"),
}
LAUNCHERS["mpirun"] = LAUNCHERS["mpiexec"]
# With these the count is of several machines, or the cards are chosen by their numbers.
_BEYOND_A_COUNT = ("--gpu-ids", "--include", "-i", "--exclude", "--hostfile", "-hostfile", "--host", "-H")


def given_flags(words: Sequence[str]) -> dict[str, str]:
    given = {}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        flag, equals, value = word.partition("=")
        given[flag.replace("_", "-")] = value if equals else following
    return given


def gpus_asked(launcher: str, words: Sequence[str]) -> tuple[int | None, str] | None:
    """The count, which is None for all, and the words that say so. None if this is no launcher."""
    if launcher not in LAUNCHERS:
        return None
    given = given_flags(words)
    if given.get("--num-machines", "1") != "1":
        return None, f"{launcher} spans several machines"
    for flag in (*_BEYOND_A_COUNT, *LAUNCHERS[launcher]):
        if flag in given:
            counted = flag not in _BEYOND_A_COUNT and re.fullmatch(r"[1-9][0-9]{0,3}", given[flag])
            return int(given[flag]) if counted else None, f"{flag} {given[flag]}"
    # torchrun starts one process unless told otherwise. The others take what they find.
    return None if launcher == "torchrun" else (None, f"{launcher} chooses its own cards")
