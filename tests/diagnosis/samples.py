"""Lines in the frameworks' formats, and shortcuts for scanning them."""

from launcher.diagnosis.catalogue import catalogue
from launcher.diagnosis.scanner import Scanner
from launcher.diagnosis.verdict import Circumstances, judge


def native(level, source, message):
    return f"2031-03-04 05:06:07.123456: {level} tensorflow/core/{source}.cc:99] {message}"


def traceback(exception, source="main()", function="<module>"):
    frame = f'  File "train.py", line 7, in {function}\n    {source}'
    return f"Traceback (most recent call last):\n{frame}\n{exception}"


def progress(count):
    return "\n".join(f"epoch 1 step {step} loss 0.{step}" for step in range(count))


TF_ERROR = "tensorflow.python.framework.errors_impl."
TF_OOM = (
    "OOM when allocating tensor with shape[64,128,128,8] and type float "
    "on /job:localhost/replica:0/task:0/device:GPU:0 by allocator GPU_0_bfc"
)
TF_OOM_LOGGED = native(
    "W", "op_kernel", f"OP_REQUIRES failed at conv_ops.cc:1 : RESOURCE_EXHAUSTED: {TF_OOM}"
)
TF_DUMP = "\n".join(
    [
        native("W", "bfc_allocator", "Allocator (GPU_0_bfc) ran out of memory trying to allocate 32.00MiB"),
        "If the cause is memory fragmentation maybe the environment variable will improve the situation.",
        "Current allocation summary follows.",
        native("I", "bfc_allocator", "InUse at 7f00 of size 256 by op Fill action_count 3 step 0 next 1"),
        native("I", "bfc_allocator", "Stats: "),
        "Limit:                      4000000000",
        "InUse:                      3990000000",
        "MaxInUse:                   3995000000",
        "NumAllocs:                         321",
        "LargestFreeBlock:                    0",
        "",
    ]
)
ALLOCATOR_WARNING = native(
    "W",
    "bfc_allocator",
    "Allocator (GPU_0_bfc) ran out of memory trying to allocate 1.10GiB. "
    "The caller indicates that this is not a failure, but may mean that there could be performance gains.",
)
TORCH_OOM = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 512.00 MiB. GPU 0 has a total capacity "
    "of 16.00 GiB of which 100.00 MiB is free. Of the allocated memory 15.00 GiB is allocated by PyTorch, "
    "and 200.00 MiB is reserved by PyTorch but unallocated."
)
TORCH_OOM_CROWDED = TORCH_OOM.replace("15.00 GiB is allocated", "1.00 GiB is allocated")
CUDNN_HANDLE = native("E", "cuda_dnn", "Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR")
CUDNN_VERSION = native(
    "E", "cuda_dnn", "Loaded runtime CuDNN library: 8.2.1 but source was compiled with: 8.9.0."
)
NO_CONVOLUTION = f"{TF_ERROR}UnknownError: Failed to get convolution algorithm. [Op:Conv2D]"
CONTEXT_OOM = f"{TF_ERROR}InternalError: cudaSetDevice() on GPU:0 failed. Status: out of memory"
DEVICE_ASSERT = (
    "Loss.cu:1: forward: block: [0,0,0], thread: [4,0,0] Assertion `t >= 0 && t < n_classes` failed."
)
GPU_CREATED = native("I", "gpu_device", "Created device /job:localhost/device:GPU:0 with 3000 MB memory:")
NO_DRIVER = native("E", "cuda_driver", "failed call to cuInit: CUDA_ERROR_NO_DEVICE: no CUDA-capable device")
CHAIN = "\nDuring handling of the above exception, another exception occurred:\n"
BUG = "KeyError: 'labels'"


def scan(*lines, signatures=None):
    scanner = Scanner(signatures or catalogue())
    scanner.feed("".join(f"{line}\n" for line in lines).encode())
    return scanner


def verdict(*lines, exit_code=1, signatures=None, **circumstances):
    return judge(scan(*lines, signatures=signatures).finish(), Circumstances(exit_code, **circumstances))


def kind(*lines, **options):
    return verdict(*lines, **options).kind.value
