"""The scanner's live view, and its indifference to how output is dressed and cut."""

import gc
import random
import tracemalloc

import pytest

from launcher.diagnosis.catalogue import catalogue, own_signature
from launcher.diagnosis.scanner import Scanner
from launcher.diagnosis.verdict import Circumstances, judge
from launcher.model.failure import Kind, Strength
from tests.diagnosis.samples import (
    ALLOCATOR_WARNING,
    BUG,
    CHAIN,
    CUDNN_HANDLE,
    CUDNN_VERSION,
    GPU_CREATED,
    NO_DRIVER,
    TF_DUMP,
    TF_OOM_LOGGED,
    TORCH_OOM,
    kind,
    progress,
    scan,
    traceback,
    verdict,
)
from tests.diagnosis.test_families import FAILURES, HARMLESS


@pytest.mark.parametrize(
    "text",
    [
        "",
        TF_DUMP,
        ALLOCATOR_WARNING,
        traceback(BUG),
        CHAIN,
        "Exception in thread Thread-3:",
        "Process Process-1:",
        "\t [[{{node conv/Conv2D}}]]\n0 successful operations.\n0 derived errors ignored.",
        "Function call stack:\ntrain_function",
        "Hint: If you want to see a list of allocated tensors when OOM happens, add an option.",
        "For debugging consider passing CUDA_LAUNCH_BLOCKING=1.",
        "Try reducing the batch size.",
        "[rank0]: RuntimeError: Connection closed by peer",
        "frame #0: c10::Error::Error() + 0x57",
        "=== Source Location Trace: ===\ntensorflow/core/framework/op_kernel.cc:1",
    ],
)
def test_an_errors_own_text_keeps_the_suspicion(text):
    assert scan(CUDNN_HANDLE, text).suspicion


@pytest.mark.parametrize(
    "text",
    [
        "Epoch 2/10",
        "  16/400 [>....] - ETA: 1:00 - mean_squared_error: 0.5",
        "step 7 cuda memory allocated 3 GB",
        "validation error: 0.25",
        "saving a checkpoint",
        "WARNING: CUDA out of memory, skipping batch",
        "Caught the OOM, retrying with batch 8",
        '  File "a.py", line 1, in f\n' + "    step 1\n" * 20,
    ],
)
def test_ordinary_output_clears_the_suspicion_but_not_the_first_fatal(text):
    scanner = scan(CUDNN_HANDLE, text)
    assert scanner.suspicion is None
    assert scanner.first_fatal.line == CUDNN_HANDLE


def test_only_a_known_signature_raises_suspicion_and_only_a_retryable_one_is_first_fatal():
    assert scan(traceback(BUG)).suspicion is None
    scanner = scan(CUDNN_VERSION)
    assert (scanner.suspicion.signature.name, scanner.first_fatal) == ("cudnn-version", None)
    assert scan(CUDNN_VERSION, TORCH_OOM, CUDNN_HANDLE).first_fatal.line == TORCH_OOM


def test_an_unfinished_fatal_line_counts_until_the_job_speaks_again():
    scanner = scan()
    scanner.feed(TORCH_OOM.encode(), 1)
    assert scanner.suspicion.line == TORCH_OOM
    scanner.feed(b"Epoch 2/10\n", 0)
    assert scanner.suspicion is None


@pytest.mark.parametrize("unfinished", [b"\r 40%|####  | 4/10", b"....", b"(Pdb) "])
def test_an_unfinished_ordinary_line_clears_the_suspicion(unfinished):
    scanner = scan(TORCH_OOM)
    scanner.feed(unfinished)
    assert scanner.suspicion is None


def test_a_progress_bar_from_before_the_error_is_no_sign_of_life():
    scanner = scan()
    scanner.feed(b"\r 40%|####  | 4/10", 0)
    scanner.feed(f"{TORCH_OOM}\n".encode(), 1)
    assert scanner.suspicion
    scanner.feed(b"\r", 0)
    assert scanner.suspicion
    scanner.feed(b" 50%|##### | 5/10", 0)
    assert scanner.suspicion is None


def test_streams_keep_their_unfinished_lines_apart():
    scanner = scan()
    for chunk, stream in [(b"RuntimeError: CUDA out", 1), (b"step 3\n", 0), (b" of memory\n", 1)]:
        scanner.feed(chunk, stream)
    assert scanner.first_fatal.line == "RuntimeError: CUDA out of memory"


@pytest.mark.parametrize(
    ("lines", "falls_back"),
    [
        ([NO_DRIVER, progress(3)], True),
        (["Skipping registering GPU devices..."], True),
        (["WARNING:jax:a CUDA-enabled jaxlib is not installed. Falling back to cpu."], True),
        (["cuda.py:1: UserWarning: CUDA initialization: The NVIDIA driver on your system is too old"], True),
        ([GPU_CREATED, NO_DRIVER], False),
        (["Ignoring visible gpu device (device: 1, name: Quadro)", GPU_CREATED], False),
        (["Skipping registering GPU devices...", "GPU available: True (cuda), used: True"], False),
        (["Could not find cuda drivers on your machine, GPU will not be used."], False),
        (["failed call to cuInit: CUDA_ERROR_NOT_INITIALIZED: initialization error"], False),
    ],
)
def test_cpu_fallback(lines, falls_back):
    assert (scan(*lines).cpu_fallback is not None) is falls_back


@pytest.mark.parametrize(
    "raw",
    [
        b"\x1b[1;31mRuntimeError\x1b[0m: CUDA \x1b[01;31m\x1b[Kout of\x1b[m\x1b[K memory\r\n",
        b" 3/9 [==>...]\x08\x08\rRuntimeError: CUDA out of memory\r",
        b"\x1b]0;title\x07Runtime\x00Error: CUDA out of memory\x07",
        b"\xff\xfe\xc3\nRuntimeError: CUDA out of memory\n\xe2\x82",
    ],
)
def test_evidence_is_found_and_cleaned(raw):
    scanner = scan()
    scanner.feed(raw)
    result = judge(scanner.finish(), Circumstances(1))
    assert (result.kind, result.evidence) == ("gpu_oom", ("RuntimeError: CUDA out of memory",))


@pytest.mark.parametrize(
    "label",
    [
        "[rank3]: ",
        "[default0]:[rank1]: ",
        "[1,2]<stderr>:",
        " 7: ",
        "node2: ",
        "(Trainer pid=77) ",
        "train-1  | ",
    ],
)
def test_tracebacks_are_read_behind_rank_labels(label):
    def labelled(text):
        return [label + line for line in text.split("\n")]

    assert kind(*labelled(traceback(TORCH_OOM))) == "gpu_oom"
    assert kind(*labelled(TORCH_OOM + "\n" + traceback(BUG, source='log("CUDA out of memory")'))) == "other"


@pytest.mark.parametrize("offset", [0, 15_350, 16_375, 30_715, 200_000])
def test_a_message_anywhere_in_an_endless_line_is_found_and_cut_short(offset):
    result = verdict("." * offset + " CUDA out of memory " + "." * 40_000)
    assert result.kind == "gpu_oom"
    assert "CUDA out of memory" in result.evidence[0]
    assert len(result.evidence[0]) <= 600


@pytest.mark.parametrize("unit", ["x", "\n", f"{TORCH_OOM}\n"], ids=["endless", "blank", "errors"])
def test_nothing_piles_up(unit):
    chunk = (unit * (50_000 // len(unit))).encode()
    scanner = scan(TORCH_OOM)
    tracemalloc.start()
    try:
        scanner.feed(chunk)
        before = tracemalloc.get_traced_memory()[0]
        for _ in range(6):
            scanner.feed(chunk)
        gc.collect()  # It also empties the interpreter's free lists.
        grown = tracemalloc.get_traced_memory()[0] - before
    finally:
        tracemalloc.stop()
    assert grown < len(chunk)


def random_log(rng):
    pieces = [text for texts in FAILURES.values() for text in texts] + HARMLESS
    common = [
        TF_DUMP,
        TF_OOM_LOGGED,
        CHAIN,
        traceback(BUG),
        traceback(TORCH_OOM),
        GPU_CREATED,
        "lost 3 shards",
    ]
    filler = [progress(1), progress(25), "", "━é" * 9, "\x1b[32m", "." * 16_370, "y" * 40_000]
    parts = [rng.choice(rng.choice([pieces, common, filler])).encode() for _ in range(rng.randrange(1, 12))]
    return b"".join(part + rng.choice([b"\n", b"\n", b"\r\n", b"\r", b"", b"\xff\n"]) for part in parts)


@pytest.mark.parametrize("seed", range(8))
def test_chunking_never_changes_the_verdict(seed):
    rng = random.Random(seed)
    own = own_signature("shards", Kind.GPU_FAULT, None, r"lost \d+ shards$", Strength.FATAL, "")
    signatures = catalogue([own] if seed % 2 else [])

    def outcome(log, sizes):
        scanner = Scanner(signatures)
        start = 0
        while start < len(log):
            size = rng.choice(sizes)
            scanner.feed(log[start : start + size])
            start += size
        live = (scanner.suspicion, scanner.first_fatal, scanner.cpu_fallback)
        findings = scanner.finish()
        return live, findings, [judge(findings, Circumstances(code)) for code in (None, 1, -6, -9)]

    for _ in range(12):
        log = random_log(rng)
        whole = outcome(log, [len(log)])
        assert outcome(log, [1] if len(log) < 2000 else [1, 2, 7, 300]) == whole
        assert outcome(log, [3, 1000, 16_384, 20_000]) == whole
