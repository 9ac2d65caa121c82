"""One line from each family of messages, and the lines that only look like one."""

import pytest

from tests.diagnosis.samples import (
    ALLOCATOR_WARNING,
    CONTEXT_OOM,
    CUDNN_HANDLE,
    CUDNN_VERSION,
    DEVICE_ASSERT,
    GPU_CREATED,
    NO_CONVOLUTION,
    NO_DRIVER,
    TF_ERROR,
    TF_OOM,
    TORCH_OOM,
    TORCH_OOM_CROWDED,
    kind,
    native,
    scan,
    traceback,
)

FAILURES = {
    "gpu_oom": [
        f"{TF_ERROR}ResourceExhaustedError: {TF_OOM}",
        TF_OOM.replace("GPU_0_bfc", "bfc_cpu_allocator_for_gpu").replace("GPU:0", "CPU:0"),
        f"{TF_ERROR}InternalError: Failed copying input tensor: Dst tensor is not initialized.",
        f"{TF_ERROR}ResourceExhaustedError: failed to allocate memory [Op:Mul]",
        f"{GPU_CREATED} {TF_OOM} Hint: If you want to see a list of allocated tensors when OOM happens",
        TORCH_OOM,
        "RuntimeError: cuda runtime error (2) : out of memory at THCStorage.cu:1",
        "RuntimeError: CUDA error: out of memory",
        "RuntimeError: Unable to find a valid cuDNN algorithm to run convolution",
        'RuntimeError: NVML_SUCCESS == r INTERNAL ASSERT FAILED at "CUDACachingAllocator.cpp":1',
        "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB.",
        "RuntimeError: MPS backend out of memory (MPS allocated: 8.00 GB, max allowed: 9.00 GB).",
        "jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 4096 bytes.",
        "cupy.OutOfMemoryError: Out of memory allocating 1,024 bytes (allocated so far: 0 bytes).",
        "numba.cuda.CudaAPIError: [2] Call to cuMemAlloc results in CUDA_ERROR_OUT_OF_MEMORY",
        "[ONNXRuntimeError] : 6 : Failed to allocate memory for requested buffer of size 4096",
        "MemoryError: \nOut of memory error on GPU 1. Cannot allocate 1.5GB memory on GPU 1.",
        "xgboost.core.XGBoostError: Memory allocation error on worker 1: std::bad_alloc",
        "mxnet.base.MXNetError: cudaMalloc retry failed: out of memory",
        "CUDA Error: out of memory\ndarknet: cuda.c:1: check_error: Assertion `0' failed.",
        "F0101 syncedmem.cpp:1] Check failed: error == cudaSuccess (2 vs. 0)  out of memory",
        "RuntimeError: Triton Error [CUDA]: out of memory",
        "Error out of memory at line 1 in file bitsandbytes/csrc/cuda/ops.cu",
    ],
    "gpu_init": [
        CUDNN_HANDLE,
        NO_CONVOLUTION,
        f"{TF_ERROR}InternalError: Blas GEMM launch failed : m=8, n=8, k=8",
        f"{TF_ERROR}InternalError: No DNN in stream executor.",
        f"{TF_ERROR}NotFoundError: No algorithm worked!",
        "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "RuntimeError: solver.cc:1: operation gpusolverDnCreate(&handle) failed: cuSolver internal error",
        "XlaRuntimeError: Failed to load in-memory CUBIN: CUDA_ERROR_OUT_OF_MEMORY: out of memory",
        "ncclUnhandledCudaError: Call to CUDA function failed.\nLast error:\nCuda failure 2 'out of memory'",
    ],
    "gpu_busy": [
        CONTEXT_OOM,
        TORCH_OOM_CROWDED,
        "RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable",
        native("W", "platform_util", "failed call to cuDevicePrimaryCtxRetain: CUDA_ERROR_OUT_OF_MEMORY")
        + "\nRuntimeError: Unable to initialize backend 'cuda': no supported devices found for platform CUDA",
        f"totalMemory: 11.00GiB freeMemory: 90.00MiB\n{TF_OOM}",
    ],
    "gpu_fault": [
        "RuntimeError: CUDA error: uncorrectable ECC error encountered",
        "RuntimeError: CUDA error: the launch timed out and was terminated",
        native("E", "cuda_event", "failed to query event: CUDA_ERROR_ILLEGAL_ADDRESS"),
        "Unable to determine the device handle for GPU 0000:01:00.0: GPU is lost.",
        "Memory access fault by GPU node-2 on address 0x7f00.",
    ],
    "host_oom": [
        TF_OOM.replace("GPU_0_bfc", "cpu"),
        TF_OOM.replace("GPU_0_bfc", "gpu_host_bfc"),
        "MemoryError",
        "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 9.0 GiB for an array with shape (9,)",
        "RuntimeError: DefaultCPUAllocator: not enough memory: you tried to allocate 64 bytes.",
        "jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory allocating 4096 bytes.",
        "terminate called after throwing an instance of 'std::bad_alloc'",
        "OSError: [Errno 12] Cannot allocate memory",
        "RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed.",
        "RuntimeError: unable to write to file </torch_7_1>: No space left on device (28)",
        "[ERROR] [launch.py:1:sigkill_handler] ['python', 'train.py'] exits with return code = -9",
        "ChildFailedError: \n  traceback : Signal 9 (SIGKILL) received by PID 7",
        "slurmstepd: error: Detected 2 oom_kill events in StepId=7.batch.",
        "run.sh: line 3:   77 Killed                  python train.py",
        'OSError: [WinError 1455] Auslagerungsdatei. Error loading "cudnn.dll" or one of its dependencies.',
    ],
    "environment": [
        CUDNN_VERSION,
        "ImportError: libcudart.so.11.0: cannot open shared object file: No such file or directory",
        "ImportError: libgomp.so.1: cannot allocate memory in static TLS block",
        "ImportError: DLL load failed while importing _pywrap: The specified module could not be found.",
        "ModuleNotFoundError: No module named 'tensorflow'",
        "RuntimeError: CUDA error: no kernel image is available for execution on the device",
        "RuntimeError: Found no NVIDIA driver on your system.",
        "RuntimeError: The NVIDIA driver on your system is too old (found version 10020).",
        "Could not load library libcudnn_ops_infer.so.8.",
        f"{TF_ERROR}InternalError: libdevice not found at ./libdevice.10.bc",
        "RuntimeError: Error building extension 'fused_adam'",
        "RuntimeError: Could not find nvcc on the PATH.",
        "RuntimeError: CUDA Setup failed despite GPU being available.",
    ],
    "other": [
        DEVICE_ASSERT,
        f"{TF_ERROR}ResourceExhaustedError: logs/events.out; Too many open files",
        f"{TF_ERROR}ResourceExhaustedError: Graph execution error:\n\nckpt.tmp; No space left on device",
        f"{TF_ERROR}ResourceExhaustedError: ckpt/model.tempstate1",
        "triton.OutOfResources: out of resource: shared memory, Required: 9, Hardware limit: 8.",
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate more than 1EB memory.",
        "RuntimeError: Cannot re-initialize CUDA in forked subprocess.",
        "RuntimeError: CUDA error: invalid device ordinal",
        "FileNotFoundError: runs/cuda_test/best.pt not found, so cuda:0 stays empty",
        "RuntimeError: DataLoader worker (pid 7) is killed by signal: Segmentation fault.",
        "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(OpType=ALLREDUCE)",
        "slurmstepd: error: *** JOB 7 ON node CANCELLED AT 2031-03-04 DUE TO TIME LIMIT ***",
        "ModuleNotFoundError: No module named 'my_dataset'",
    ],
}

HARMLESS = [
    ALLOCATOR_WARNING,
    NO_DRIVER,
    native(
        "I", "cuda_driver", "failed to allocate 2.00G from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory"
    ),
    native(
        "W", "dso_loader", "Could not load dynamic library 'libcudart.so'; cannot open shared object file"
    ),
    native("E", "cuda_dnn", "Unable to register cuDNN factory: one has already been registered"),
    "Hint: If you want to see a list of allocated tensors when OOM happens, add an option.",
    "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.",
    "If you get CUDA out of memory, lower --batch-size.",
    "Tip: a large crop may run the GPU out of memory",
    "train.py:3: UserWarning: CUDA out of memory is likely at this size",
    "WARNING: ran out of memory on GPU 0, skipping batch",
    "Namespace(device='cuda', skip_out_of_memory=True)",
    "retry_on: ['CUDA out of memory']",
    "Installed CUDA version 12.1 does not match the version torch was compiled with 12.4 "
    "but since the APIs are compatible, accepting this combination",
    "Killed 3 enemies in episode 7",
    '12:00:01 worker |     raise RuntimeError("CUDA out of memory")',
    traceback("ValueError: bad", source='check("CUDA out of memory")'),
    traceback("ValueError: bad", source='if "CUDA out of memory" in str(error):'),
    'ValueError    Traceback (most recent call last)\n  12  warn("CUDA out of memory")\nValueError: bad',
    '│ ❱ 12 │   check("CUDA out of memory")   │',
]


@pytest.mark.parametrize(("expected", "text"), [(k, text) for k, texts in FAILURES.items() for text in texts])
def test_a_failure_gets_its_kind(expected, text):
    assert kind(text) == expected


@pytest.mark.parametrize("text", HARMLESS)
def test_warnings_hints_and_quoted_source_raise_no_alarm(text):
    scanner = scan(text)
    assert (scanner.suspicion, scanner.first_fatal) == (None, None)
    assert kind(text, "usage: train.py [-h]", exit_code=2) == "other"
