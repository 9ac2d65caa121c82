import pytest

from launcher.model.failure import Figures
from tests.diagnosis.samples import (
    BUG,
    CUDNN_HANDLE,
    GPU_CREATED,
    TF_DUMP,
    TF_ERROR,
    TF_OOM,
    TF_OOM_LOGGED,
    TORCH_OOM,
    progress,
    traceback,
    verdict,
)

MIB, GIB = 2**20, 2**30
RAISED = f"{TF_ERROR}ResourceExhaustedError: {TF_OOM}"


def test_tensorflows_figures_are_gathered_from_its_dump():
    figures = verdict(GPU_CREATED, TF_DUMP, TF_OOM_LOGGED, exit_code=-11).figures
    assert figures == Figures(32 * MIB, 3_990_000_000, 4_000_000_000, 3000 * MIB, (64, 128, 128, 8), None)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (TORCH_OOM, (512 * MIB, 15 * GIB, 16 * GIB)),
        (
            TORCH_OOM.replace("capacity ", "capacty\n").replace("is allocated", "is\nallocated"),
            (512 * MIB, 15 * GIB, 16 * GIB),
        ),
        (
            "RuntimeError: CUDA out of memory. Tried to allocate 1.50 GiB (GPU 0; 8.00 GiB total capacity; "
            "3.00 GiB already allocated; 4.00 GiB free; 4.00 GiB allowed; 3.00 GiB reserved in total)",
            (1536 * MIB, 3 * GIB, 4 * GIB),
        ),
        (
            "jax.errors.JaxRuntimeError: Out of memory while trying to allocate 12345 bytes.",
            (12345, None, None),
        ),
        (
            "cupy.OutOfMemoryError: Out of memory allocating 2,048 bytes (allocated so far: 1,024 bytes).",
            (2048, 1024, None),
        ),
    ],
)
def test_other_frameworks_state_theirs_in_the_message(message, expected):
    unused = {"unallocated": 200 * MIB, "free": 100 * MIB} if "unallocated" in message else {}
    assert verdict(message).figures == Figures(*expected, in_keras=False, **unused)


def test_a_handled_ooms_figures_are_not_the_later_failures():
    handled = (GPU_CREATED, TF_DUMP, TF_OOM_LOGGED, progress(50))
    for later in ("Dst tensor is not initialized", CUDNN_HANDLE, traceback(BUG)):
        assert verdict(*handled, later).figures == Figures(pool=3000 * MIB)


def through_keras(source):
    frame = '  File "C:\\env\\keras\\src\\utils\\traceback_utils.py", line 1, in error_handler\n    raise e\n'
    return traceback(frame + RAISED, source=source)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (through_keras("model.fit(x, y)"), True),
        (through_keras("model.predict(x)"), True),
        (traceback('  File "/env/keras/engine/training.py", line 1, in evaluate\n' + RAISED, "run()"), True),
        (f"{RAISED}\n\t [Op:__inference_train_function_1]", True),
        (through_keras("model(x)"), False),
        (traceback(RAISED, source="forest.fit(x, y)"), False),
        (RAISED, None),
    ],
)
def test_whether_the_failure_came_from_inside_keras(text, expected):
    assert verdict(text).figures.in_keras is expected
