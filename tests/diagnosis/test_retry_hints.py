"""Failures that a smaller step may cure, and those that none can."""

import pytest

from tests.diagnosis.samples import BUG, TORCH_OOM, traceback, verdict

WORKER = "RuntimeError: DataLoader worker (pid(s) 12) exited unexpectedly"
MOVING = f"""Traceback (most recent call last):
  File "train.py", line 3, in <module>
    model.to("cuda")
  File "torch/nn/modules/module.py", line 9, in convert
    return t.to(
           ^^^^^
{TORCH_OOM}"""


@pytest.mark.parametrize(
    ("text", "kind", "outlook", "advice"),
    [
        ("RuntimeError: Expected canUse32BitIndexMath(x) to be true", "gpu_oom", "maybe-size", "smaller"),
        ("RuntimeError: CUDA error: invalid configuration argument", "gpu_oom", "maybe-size", "shape"),
        ("RuntimeError: cuDNN error: CUDNN_STATUS_NOT_SUPPORTED.", "gpu_oom", "maybe-size", "contiguous"),
        (f"{traceback('_queue.Empty')}\n{traceback(WORKER)}", "host_oom", "maybe-workers", "crashed"),
        (f"{traceback(BUG)}\n{traceback(WORKER)}", "other", "", "Fix this"),
        (f"ERROR: Segmentation fault in worker\n{traceback(WORKER)}", "other", "", "crashed"),
        (MOVING, "gpu_oom", "fixed-size", "weights"),
        ("ValueError: Make sure you have enough GPU RAM to fit it", "gpu_oom", "fixed-size", "weights"),
        (
            "Error while creating shared memory segment /dev/shm/nccl-a",
            "host_oom",
            "fixed-size",
            "--shm-size",
        ),
        ("RuntimeError: CUDA out of memory. Tried to allocate 9000000.00 GiB", "other", "", "extension"),
        ("RuntimeError: CUDA error: out of memory", "gpu_oom", "", "Other programs"),
        (
            "CUDA out of memory. Tried to allocate 300 GiB (8 GiB total capacity)",
            "gpu_oom",
            "",
            "wrong shape",
        ),
        (traceback(TORCH_OOM), "gpu_oom", "", "smaller batch"),
    ],
    ids=lambda value: value[-30:],
)
def test_the_outlook_and_the_advice(text, kind, outlook, advice):
    found = verdict(text)
    assert (found.kind, found.outlook, advice in found.advice) == (kind, outlook, True)


def test_a_crowded_card_explains_weights_that_do_not_fit_but_no_kernels_limit():
    assert (verdict(MOVING, crowded=True).kind, verdict(MOVING, crowded=True).outlook) == ("gpu_busy", "")
    assert verdict("RuntimeError: CUDA error: invalid configuration argument", crowded=True).kind == "gpu_oom"
