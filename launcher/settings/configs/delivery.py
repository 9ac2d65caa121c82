"""Gets the edited copies of its config files to a job.

Where the job's Python reads the file, that reading is redirected from inside, and the job keeps seeing
the original's name. Otherwise the command names the copy, which works for any program.
"""

import os
from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path

from launcher.command.program import locate
from launcher.errors import UserError
from launcher.model.job import FileEdit, Job, Launch
from launcher.settings.configs import copies
from launcher.settings.configs.document import Document
from launcher.settings.configs.place import shown
from launcher.settings.configs.rewrite import rewritten
from launcher.settings.configs.tree import Unreadable
from launcher.settings.configs.words import Mention, mentions


def deliver(
    launch: Launch,
    folder: Path,
    keep: Path | None,
    read: Collection[str] | None,
    remark: Callable[[str], None],
    cleanup: ExitStack,
) -> Launch:
    """The launch that reads edited copies, which `cleanup` removes. Raises UserError if one cannot be made.

    `keep` is a folder to make, for the configs that must outlast the attempt. `read` has the real paths
    that the job's Python is known to read.
    """
    if not launch.edits:
        return launch
    by_file: dict[str, list[FileEdit]] = {}
    for edit in launch.edits:
        by_file.setdefault(os.path.realpath(edit.path), []).append(edit)
    argv, job_config, redirect = list(launch.argv), [], False
    for real, edits in by_file.items():
        named = [each for each in mentions(launch.argv, folder) if os.path.realpath(each.path) == real]
        original = named[0].path if named else edits[0].path
        copy, modified = _make_copy(original, edits, keep and keep.parent, cleanup)
        if keep:
            copies.keep_original(original, copy, keep, remark, cleanup)
        names = sorted({os.path.basename(path) for path in (real, original, edits[0].path)})
        job_config.append({"original": real, "names": names, "modified": modified, "copy": str(copy)})
        if not named or _keeps_its_name(launch, folder, original, copy, read):
            redirect = True
            continue
        for mention in named:
            argv[mention.index] = _word(mention, copy)
    return launch._replace(
        argv=tuple(argv), job_config=launch.job_config.but(files=job_config * redirect), edits=()
    )


def _make_copy(
    original: Path, edits: list[FileEdit], spare_folder: Path | None, cleanup: ExitStack
) -> tuple[Path, int]:
    """The copy, and when the original that it was made from was last modified."""
    try:
        data = rewritten(Document.load(original), edits)
        modified = original.stat().st_mtime_ns
        try:
            return copies.write_beside(original, data, cleanup), modified
        except OSError:
            return copies.write_elsewhere(original, data, spare_folder, cleanup), modified
    except Unreadable as error:
        raise UserError(f"No edited copy can be made of {error}. Mend that, and run again.") from None
    except OSError as error:
        raise UserError(
            f"No edited copy can be made of {shown(original)} ({error.strerror}). "
            "Make its folder writable, or free some disk space."
        ) from None


def _keeps_its_name(
    launch: Launch, folder: Path, original: Path, copy: Path, read: Collection[str] | None
) -> bool:
    program = locate(Job(launch.argv, folder, os.environ))
    # Python reads the script itself before any hook could step in.
    if program.script and program.script.resolve() == original.resolve():
        return False
    if read is not None:
        return os.path.realpath(original) in read
    awkward = copy.parent != original.parent or original.is_symlink()
    return bool(program.script) and not program.bars_hooks and (launch.job_config.watch or awkward)


def _word(mention: Mention, copy: Path) -> str:
    if mention.path.parent != copy.parent:
        return f"{mention.prefix}{copy}"
    return mention.prefix + mention.name.removesuffix(mention.path.name) + copy.name
