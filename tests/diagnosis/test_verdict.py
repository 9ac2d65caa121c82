"""Weighing a whole attempt."""

import pytest

from tests.diagnosis.samples import (
    ALLOCATOR_WARNING,
    BUG,
    CHAIN,
    CONTEXT_OOM,
    CUDNN_HANDLE,
    CUDNN_VERSION,
    DEVICE_ASSERT,
    NO_CONVOLUTION,
    TF_DUMP,
    TF_ERROR,
    TF_OOM_LOGGED,
    TORCH_OOM,
    TORCH_OOM_CROWDED,
    kind,
    native,
    progress,
    traceback,
    verdict,
)

ILLEGAL_ACCESS = "RuntimeError: CUDA error: an illegal memory access was encountered"
CUBLAS = "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"
WORKER_KILLED = "RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed."
CHILD_FAILED = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: "


def test_exit_zero_is_no_failure_whatever_was_printed():
    result = verdict(traceback(TORCH_OOM), exit_code=0)
    assert (result.kind, result.evidence) == ("none", ())


@pytest.mark.parametrize(
    ("cause", "consequence", "expected"),
    [
        (CUDNN_VERSION, NO_CONVOLUTION, "environment"),
        (DEVICE_ASSERT, CUBLAS, "other"),
        (ILLEGAL_ACCESS, CUBLAS, "gpu_fault"),
        (TF_OOM_LOGGED, ILLEGAL_ACCESS, "gpu_oom"),
        (TF_OOM_LOGGED, NO_CONVOLUTION, "gpu_oom"),
        (ALLOCATOR_WARNING, f"{TF_ERROR}NotFoundError: No algorithm worked!", "gpu_oom"),
        (
            native("W", "dso_loader", "Could not load dynamic library 'libcudnn.so.8'"),
            NO_CONVOLUTION,
            "environment",
        ),
        (
            native("E", "cuda_dnn", "Memory usage: 15000000000 bytes free, 16000000000 bytes total."),
            CUDNN_HANDLE,
            "environment",
        ),
    ],
)
def test_a_cause_outranks_what_follows_and_leads_the_evidence(cause, consequence, expected):
    result = verdict(cause, traceback(consequence))
    assert (result.kind, result.evidence) == (expected, (cause, consequence))


def test_an_allocator_warning_does_not_explain_a_failed_cudnn_handle():
    assert (
        kind(ALLOCATOR_WARNING, CUDNN_HANDLE, f"{TF_ERROR}NotFoundError: No algorithm worked!") == "gpu_init"
    )


@pytest.mark.parametrize("earlier", [ALLOCATOR_WARNING, TF_DUMP, TORCH_OOM, traceback(TORCH_OOM)])
@pytest.mark.parametrize("steps", [0, 1, 500])
@pytest.mark.parametrize("bug", [BUG, "data.Corrupt: shard 3", "StopIteration"])
def test_an_unrelated_exception_after_a_handled_oom_is_the_scripts_own(earlier, steps, bug):
    result = verdict(earlier, progress(steps), traceback(bug))
    assert (result.kind, result.evidence[0]) == ("other", bug)


@pytest.mark.parametrize("handling", ["", "skipping batch"])
@pytest.mark.parametrize(
    "consequence",
    [
        "UnboundLocalError: local variable 'loss' referenced before assignment",
        "AttributeError: 'NoneType' object has no attribute 'data'",
        "RuntimeError: Training has failed, see the log above",
    ],
)
def test_an_exception_that_a_swallowed_oom_leads_straight_to_is_that_oom(handling, consequence):
    assert kind(TORCH_OOM, handling, traceback(consequence)) == "gpu_oom"
    assert kind(TORCH_OOM, handling, progress(1), traceback(consequence)) == "other"
    assert kind(ALLOCATOR_WARNING, handling, traceback(consequence)) == "other"


def test_a_bug_straight_after_a_skipped_batch_is_the_scripts_own():
    assert kind(TORCH_OOM, "skipping batch", traceback(BUG)) == "other"


def test_a_refused_call_explains_a_symptom_only_if_the_job_did_not_train_on():
    refused = native("E", "dnn", "CUDNN_STATUS_NOT_SUPPORTED")
    assert kind(refused, NO_CONVOLUTION) == "other"
    assert kind(refused, progress(5), NO_CONVOLUTION) == "gpu_init"


def test_one_free_card_among_full_ones_is_no_crowd():
    full, free = (f"totalMemory: 8.00GiB freeMemory: {size}GiB" for size in (0.1, 7.9))
    assert kind(full, free, full, TF_OOM_LOGGED) == "gpu_oom"


def test_a_vague_framework_error_long_after_a_handled_oom_is_not_that_oom():
    assert kind(TORCH_OOM, progress(5), traceback(f"{TF_ERROR}InternalError: bad graph")) == "other"


@pytest.mark.parametrize(
    "after",
    [
        CHAIN + traceback(BUG),
        "Exception ignored in: <function Loader.__del__>\n" + traceback(BUG, function="__del__"),
        "Exception in thread Thread-1:\n" + traceback(BUG, function="run"),
        traceback("BrokenPipeError: [Errno 32] Broken pipe"),
        traceback(CHILD_FAILED),
        "wandb: Run summary:\nwandb: epoch 3\nwandb: loss 0.25",
        progress(500),  # a buffer that is flushed at exit
    ],
)
def test_what_trails_an_uncaught_oom_does_not_hide_it(after):
    assert kind(traceback(TORCH_OOM), after) == "gpu_oom"


def test_another_ranks_exception_does_not_hide_an_oom():
    assert kind(f"[rank1]: {TORCH_OOM}", f"[rank0]: {BUG}", CHILD_FAILED) == "gpu_oom"
    assert kind(f"[rank1]: {TORCH_OOM}", f"[rank1]: {BUG}", CHILD_FAILED) == "other"


def test_a_ranks_bug_is_named_rather_than_the_errors_it_causes():
    killed = "  traceback : Signal 9 (SIGKILL) received by PID 7"
    result = verdict(
        f"[rank1]: {BUG}", "[rank0]: RuntimeError: Connection closed by peer", CHILD_FAILED, killed
    )
    assert (result.kind, result.evidence) == ("other", (f"[rank1]: {BUG}",))


def test_the_later_of_two_failures_decides():
    assert kind(TORCH_OOM, progress(50), traceback("MemoryError")) == "host_oom"
    assert kind(traceback(BUG), traceback(TORCH_OOM)) == "gpu_oom"


@pytest.mark.parametrize("code", [-6, 134, -11, 139, 245, 0xC0000005, 0xC0000409 - 2**32])
@pytest.mark.parametrize("line", [TF_OOM_LOGGED, ALLOCATOR_WARNING])
def test_a_crash_is_the_oom_just_before_it_but_not_an_old_one(line, code):
    assert kind(line, exit_code=code) == "gpu_oom"
    assert kind(line, progress(5), exit_code=code) == "other"


@pytest.mark.parametrize("after", [progress(50), "recovered, going on", "\n".join(["saved a file"] * 400)])
def test_a_plain_exit_long_after_an_oom_is_not_that_oom(after):
    assert kind(TORCH_OOM, after, exit_code=3) == "other"


def test_a_script_that_reports_its_oom_as_a_warning_and_exits_is_believed():
    assert kind("WARNING:root:CUDA out of memory.") == "gpu_oom"
    assert kind(ALLOCATOR_WARNING) == "other"


@pytest.mark.parametrize("code", [-9, 137])
@pytest.mark.parametrize(
    ("oom_killed", "expected"), [(True, "host_oom"), (None, "host_oom"), (False, "other")]
)
def test_the_kernels_counter_explains_a_sigkill(code, oom_killed, expected):
    assert kind(ALLOCATOR_WARNING, exit_code=code, oom_killed=oom_killed) == expected
    assert kind(WORKER_KILLED, oom_killed=oom_killed) == expected


def test_a_sigkill_after_a_gpu_oom_is_that_oom_unless_the_kernel_sent_it():
    assert kind(TORCH_OOM, exit_code=-9) == "gpu_oom"
    assert kind(TORCH_OOM, exit_code=-9, oom_killed=True) == "host_oom"


def test_the_kernels_counter_explains_a_lost_worker_but_not_a_bug():
    assert kind(traceback("EOFError"), oom_killed=True) == "host_oom"
    assert kind(traceback(BUG), oom_killed=True) == "other"


@pytest.mark.parametrize(
    ("line", "by_text", "crowded", "alone"),
    [
        (TORCH_OOM, "gpu_oom", "gpu_busy", "gpu_oom"),
        (CUDNN_HANDLE, "gpu_init", "gpu_busy", "gpu_init"),
        (TORCH_OOM_CROWDED, "gpu_busy", "gpu_busy", "gpu_oom"),
        (CONTEXT_OOM, "gpu_busy", "gpu_busy", "gpu_init"),
        ("MemoryError", "host_oom", "host_oom", "host_oom"),
        (BUG, "other", "other", "other"),
    ],
)
def test_nvml_outranks_the_text_on_who_held_the_card(line, by_text, crowded, alone):
    assert [kind(line, crowded=view) for view in (None, True, False)] == [by_text, crowded, alone]


@pytest.mark.parametrize("code", [0, -15, -9, 1])
def test_an_attempt_that_we_ended_is_judged_by_its_text(code):
    ended = {"exit_code": code, "ended_by_launcher": True}
    assert kind(CUDNN_HANDLE, **ended) == "gpu_init"
    assert kind(TORCH_OOM, progress(100), traceback("KeyboardInterrupt"), **ended) == "gpu_oom"
    assert kind(ALLOCATOR_WARNING, **ended) == "other"
    assert kind(**ended) == "other"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([], "none"),
        ([ALLOCATOR_WARNING], "none"),
        ([TORCH_OOM, progress(3)], "none"),
        ([progress(3), "Exception ignored in: <object>", traceback(BUG, function="__del__")], "none"),
        ([traceback(BUG)], "other"),
        ([TORCH_OOM], "gpu_oom"),
        ([ALLOCATOR_WARNING, "Segmentation fault (core dumped)"], "gpu_oom"),
        ([progress(3), "Killed"], "host_oom"),
    ],
)
def test_without_an_exit_code_the_end_of_the_text_decides(lines, expected):
    assert kind(*lines, exit_code=None) == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (0xC0000017, "host_oom"),
        (0xC0000135 - 2**32, "environment"),
        (-4, "environment"),
        (-7, "host_oom"),
        (-11, "other"),
        (255, "other"),
    ],
)
def test_a_silent_death_is_named_by_its_code(code, expected):
    result = verdict(exit_code=code)
    assert result.kind == expected
    assert result.evidence[0].startswith("The job")


def test_a_failure_without_an_exception_quotes_the_last_line():
    assert verdict(progress(3), "no such data set: cats", "").evidence == ("no such data set: cats",)


def test_the_driver_is_blamed_for_a_cudnn_handle_only_if_the_card_was_not_full():
    suspected = native("E", "cuda_dnn", "Possibly insufficient driver version: 470.0.0")
    full = native("E", "cuda_dnn", "Memory usage: 9000000 bytes free, 8000000000 bytes total.")
    assert kind(CUDNN_HANDLE, suspected, NO_CONVOLUTION) == "environment"
    assert kind(CUDNN_HANDLE, full, suspected, NO_CONVOLUTION) == "gpu_init"


def test_the_drivers_refusal_decides_only_if_the_script_said_nothing_after_it():
    refusal = native("E", "cuda_driver", "failed to alloc 4096 bytes on host: CUDA_ERROR_OUT_OF_MEMORY")
    assert kind(refusal) == "host_oom"
    assert kind(refusal, "error: no such data set") == "other"
