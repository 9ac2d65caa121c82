"""What an exit code says by itself, on any platform: a log may come from another machine."""

from launcher.model.failure import Kind

_SIGNALS = {
    1: "HUP",
    2: "INT",
    3: "QUIT",
    4: "ILL",
    6: "ABRT",
    7: "BUS",
    8: "FPE",
    9: "KILL",
    11: "SEGV",
    15: "TERM",
}
_CRASHES = ("SIGILL", "SIGABRT", "SIGBUS", "SIGFPE", "SIGSEGV")
_NTSTATUS_ERROR = 0xC000_0000

_NO_RAM = Kind.HOST_OOM, "Windows ran out of memory. Use fewer loader workers, or enlarge the paging file."
_BAD_DLL = (
    Kind.ENVIRONMENT,
    "A DLL is missing or mismatched. Install the CUDA and cuDNN that the framework needs.",
)
_OLD_CPU = (
    Kind.ENVIRONMENT,
    "A library uses instructions that this processor lacks, such as AVX. Install another build.",
)
_MEANINGS = {
    "SIGILL": _OLD_CPU,
    "SIGBUS": (
        Kind.HOST_OOM,
        "This most often means that /dev/shm is full. Enlarge it, or use fewer workers.",
    ),
    "0xC000001D": _OLD_CPU,
    "0xC0000017": _NO_RAM,
    "0xC000012D": _NO_RAM,
    "0xC000007B": _BAD_DLL,
    "0xC0000135": _BAD_DLL,
    "0xC0000139": _BAD_DLL,
    "0xC06D007E": _BAD_DLL,
    "0xC06D007F": _BAD_DLL,
}


def death(code: int | None) -> str | None:
    """The signal or the Windows status that ended the job, such as SIGKILL or 0xC0000005."""
    if code is None:
        return None
    if abs(code) > 0xFFFF and code & _NTSTATUS_ERROR == _NTSTATUS_ERROR:
        return f"0x{code & 0xFFFF_FFFF:08X}"
    # A shell reports 128+n. A Python wrapper that passes on its child's -n reports 256-n.
    number = -code if code < 0 else code - 128 if code < 192 else 256 - code
    return f"SIG{_SIGNALS[number]}" if number in _SIGNALS and code < 252 else None


def crashed(code: int | None) -> bool:
    name = death(code) or ""
    return name in _CRASHES or name.startswith("0x")


def meaning(code: int | None) -> tuple[Kind, str] | None:
    """The kind and the advice, for the few codes that name their cause."""
    return _MEANINGS.get(death(code) or "")


def describe(code: int | None) -> str:
    name = death(code)
    return f"The job was ended by {name}." if name else f"The job exited with code {code}."
