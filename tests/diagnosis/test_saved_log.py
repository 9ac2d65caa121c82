import codecs
import io

import pytest

from launcher.diagnosis.saved_log import read_log
from tests.diagnosis.samples import ALLOCATOR_WARNING, BUG, TF_DUMP, TORCH_OOM, progress, traceback, verdict


def read(raw):
    return b"".join(read_log(io.BytesIO(raw)))


@pytest.mark.parametrize(
    "raw", [b"", b"a", b"caf\xe9 \r\nends in a space \n" * 9000, b"\0" * 5000 + b"text\n"], ids=len
)
def test_other_bytes_pass_unchanged(raw):
    assert read(raw) == raw


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (b"", "utf-16-le"),
        (b"", "utf-16-be"),
    ],
)
def test_utf16_is_recognised(mark, encoding):
    text = "step ━ 🚀 é\r\n" * 9000 + TORCH_OOM
    assert read(mark + text.encode(encoding)) == text.encode()


def test_a_log_that_was_cut_in_a_character_is_still_read():
    assert read("done\n!".encode("utf-16")[:-1]) == "done\n\ufffd".encode()


def test_an_endless_utf16_line_comes_in_pieces():
    chunks = list(read_log(io.BytesIO(("x" * 2_000_000).encode("utf-16"))))
    assert sum(map(len, chunks)) == 2_000_000
    assert max(map(len, chunks)) < 200_000


def as_powershell(stderr, encoding, width):
    """Imitates `python train.py *> log` in Windows PowerShell 5."""
    first, *rest = stderr.split("\n")
    record = [
        "At line:1 char:1",
        "+ python train.py *> log.txt",
        "+ ~~~~~~~~~~~~~~~~~~~~~~~~~~",
        f"    + CategoryInfo          : NotSpecified: ({first[:40]}...:String) [], RemoteException",
        "    + FullyQualifiedErrorId : NativeCommandError",
        " ",
    ]
    rows = []
    for line in [
        f"python : {first}",
        *record,
        *(line or "System.Management.Automation.RemoteException" for line in rest),
    ]:
        words = line.split(" ")
        rows.append(words[0])
        for word in words[1:]:
            rows[-1] += " "
            if len(rows[-1]) + len(word) < width - 1:
                rows[-1] += word
            else:
                rows.append(word)
    return "".join(f"{row}\r\n" for row in rows).encode(encoding)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
@pytest.mark.parametrize("width", [80, 120])
@pytest.mark.parametrize(
    "stderr",
    [
        traceback(TORCH_OOM) + "\n",
        f"{TF_DUMP}\n",
        f"{ALLOCATOR_WARNING}\n{progress(2)}",
        f"{TORCH_OOM}\n{traceback(BUG)}",
    ],
    ids=["traceback", "dump", "warning", "bug"],
)
def test_powershells_wrapping_does_not_change_the_verdict(stderr, width, encoding):
    plain = verdict(stderr)
    wrapped = verdict(read(as_powershell(stderr, encoding, width)).decode())
    assert (wrapped.kind, wrapped.evidence[0], wrapped.figures) == (
        plain.kind,
        plain.evidence[0],
        plain.figures,
    )
