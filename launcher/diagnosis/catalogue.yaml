# The signatures that safe-train ships. A line gets the first one that it matches, so order matters.
#
# text       Phrases, of which a line must hold one. Case is ignored, `_` equals a space, and " ... "
#            stands for any text. The longest piece of a phrase is searched for in all output: keep it rare.
# unless     Words that rule the line out.
# regex      A pattern that the line must match as well.
# strength   cause    Fatal, and the reason for the errors around it.
#            fatal    The work has failed, for this reason.
#            symptom  The work has failed, probably for this reason. Any fatal line outranks it.
#            echo     Only says that something failed. An earlier line may say what.
#            warning  Jobs survive it. It decides only if a crash or an echo comes next.
#            notice   Never decides by itself.
# explains   Symptoms that take this signature's kind when both are in the output.
# if_alone   The kind when NVML saw nobody else on the card.
# tells      A fact that the verdict uses: `no-gpu` or `on-gpu` for where the framework runs, `free-memory`,
#            `sigkill`, `peer` for an echo of another process, `interrupt`, or `driver` for a warning that
#            also decides if a job fails without another word.

# ---- Lines that would match a signature below, and mean nothing

- name: harmless
  kind: none
  strength: notice
  advice: No action is needed.
  text:
    - Could not load dynamic library ... nvinfer
    - Unable to initialize backend 'tpu
    - Unable to initialize backend 'rocm'
    - NCCL INFO
    - failed call to cuInit ... CUDA_ERROR_NOT_INITIALIZED
    - Omitted potentially buggy algorithm
    - Retry CUDA graph instantiation
    - since the APIs are compatible

# ---- Trouble that a job can outlive

- name: gpu-not-used
  kind: environment
  strength: notice
  tells: no-gpu
  explains: [cudnn-failed, no-algorithm, no-session]
  advice: The framework cannot use the GPU. Install the driver, CUDA and cuDNN that its version needs.
  unless: ["RuntimeError", "InternalError", "Check failed"]
  text:
    - failed call to cuInit
    - Cannot dlopen some GPU libraries
    - Skipping registering GPU devices
    - Ignoring visible gpu device
    - "Warning: CUDA initialization:"
    - "GPU available: False, used: False"
    - No GPU/TPU found, falling back to CPU
    - CUDA-enabled jaxlib is not installed
    - Unable to initialize backend ... falling back to cpu
    - Failed to create CUDAExecutionProvider
    - No visible GPU is found, setting device to CPU

- name: driver-halves-differ
  kind: environment
  strength: warning
  tells: driver
  advice: The NVIDIA driver's kernel module and library are of different versions. Reboot, or reinstall the driver.
  text: [does not match DSO version]

- name: library-not-loaded
  kind: environment
  strength: notice
  explains: [cudnn-failed, cublas-failed, library-handle, no-algorithm, torch-no-algorithm]
  advice: A CUDA library was not found. Install the CUDA and cuDNN that this framework version needs.
  text:
    - Could not load dynamic library ... cudnn
    - Could not load dynamic library ... cublas
    - Could not load dynamic library ... cusolver
    - Could not dlopen library ... cudnn
    - Could not dlopen library ... cublas
    - Couldn't open CUDA library ... cudnn
    - Unable to load cuDNN DSO

- name: unsupported-card
  kind: environment
  strength: notice
  explains: [cudnn-failed, cublas-failed, library-handle, no-algorithm, torch-no-algorithm, cuda-unknown-error]
  advice: This build of the framework does not support this GPU. Install one for the card's generation.
  text:
    - is not compatible with the current PyTorch installation
    - PyTorch no longer supports this GPU
    - requires CUDA_VERSION >= ... PyTorch was compiled

- name: driver-suspected
  kind: environment
  strength: notice
  explains: [library-handle]
  advice: cuDNN could not start, and the driver may be too old for this CUDA. Update it, and check for free GPU memory.
  text: [Possibly insufficient driver version]

- name: cublas-cannot-run
  kind: environment
  strength: notice
  explains: [cublas-failed]
  advice: cuBLAS started but could not run, as when CUDA is older than the card. Install a newer build of the framework.
  text: ["failed to run cuBLAS routine ... CUBLAS_STATUS_EXECUTION_FAILED"]

- name: other-library-not-loaded
  kind: none
  strength: notice
  advice: No action is needed.
  text: [Could not load dynamic library, Could not dlopen library, Couldn't open CUDA library]

# ---- The script's own errors, in the GPU's words

- name: device-assert
  kind: other
  strength: cause
  advice: >-
    A check failed on the GPU, usually for a label or an index out of range. Run once on the CPU, or with
    CUDA_LAUNCH_BLOCKING=1, to see where.
  text:
    - device-side assert triggered
    - CUDA_ERROR_ASSERT
    - cudaErrorAssert
    - "thread: [ ... Assertion"
    - paddle ... Assertion ` ... failed

- name: cuda-after-fork
  kind: other
  strength: cause
  advice: CUDA cannot be used in a forked process. Start workers with the `spawn` method, or keep them off the GPU.
  text:
    - Cannot re-initialize CUDA in forked subprocess
    - Failed setting context ... CUDA_ERROR_NOT_INITIALIZED
    - could not retrieve CUDA device count ... CUDA_ERROR_NOT_INITIALIZED
    - "CUDA error: initialization error"
    - "cuda runtime error (3) : initialization error"
    - CUDA initialized before forking

- name: impossible-size
  kind: other
  strength: cause
  advice: No memory is that large. Look for a wrong shape or an uninitialised size.
  text: [Tried to allocate more than 1EB memory, Storage size calculation overflowed, array is too big]

- name: kernel-too-large
  kind: other
  strength: fatal
  advice: A GPU kernel asks for more than this card has per block. Change its block size; the batch is not the cause.
  text:
    - "out of resource: shared memory"
    - "out of resource: ... Hardware limit"
    - too many resources requested for launch
    - CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES
    - Shared memory size limit exceeded
    - uses too much shared data
    - invalid configuration argument

- name: bad-gpu-call
  kind: other
  strength: symptom
  advice: A GPU library refused its arguments. Check the shapes, types and device numbers at this call.
  unless: [could not destroy]
  text:
    - CUDNN_STATUS_BAD_PARAM
    - CUDNN_STATUS_NOT_SUPPORTED. This error may appear
    - "error: CUDNN_STATUS_NOT_SUPPORTED"
    - CUBLAS_STATUS_INVALID_VALUE
    - CUBLAS_STATUS_NOT_SUPPORTED when calling
    - CUFFT_INVALID_SIZE
    - invalid device ordinal
    - Duplicate GPU detected

- name: shared-memory-refused
  kind: other
  strength: cause
  advice: The job may not create shared memory. Check the permissions of /dev/shm.
  text: [shm_open failed ... Permission denied]

- name: shared-memory
  kind: host_oom
  strength: fatal
  advice: Shared memory ran out. Use fewer loader workers, or enlarge /dev/shm (in Docker, `--shm-size`).
  unless: [Too many open files, Permission denied]
  text:
    - insufficient shared memory
    - out of shared memory
    - "killed by signal: Bus error"
    - unable to write to file </torch_
    - unable to allocate shared memory
    - shared memory ... No space left on device
    - /dev/shm ... No space left on device
    - No space left on device ... /dev/shm
    - failed to extend /dev/shm
    - NCCL WARN Call to posix_fallocate failed
    - Error while creating shared memory segment
    - Couldn't open shared file mapping ... 1455
    - "failed (exitcode: -7)"

- name: disk-or-files
  kind: other
  strength: fatal
  advice: The disk, a quota or the limit on open files (`ulimit -n`) ran out. This is not about memory.
  text:
    - Too many open files
    - No space left on device
    - Disk quota exceeded
    - not enough space on the disk
    - received 0 items of ancdata

- name: slurm-ended
  kind: other
  strength: cause
  advice: Slurm ended the job. Ask for more time, or resume from a checkpoint.
  text: [DUE TO TIME LIMIT, DUE TO PREEMPTION, DUE TO JOB REQUEUE]

# ---- Drivers and libraries

- name: cudnn-version
  kind: environment
  strength: cause
  advice: Install the cuDNN version that the framework was built with, and keep others off the library path.
  text:
    - Loaded runtime CuDNN library
    - cuDNN version incompatibility
    - cuDNN version mismatch
    - CUDNN_STATUS_VERSION_MISMATCH
    - CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH
    - CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED
    - CUDNN_STATUS_RUNTIME_PREREQUISITE_MISSING

- name: cudnn-failed-with-memory-free
  kind: environment
  strength: cause
  advice: cuDNN failed to start with over 4 GB free, so suspect its version. Install the one that the framework needs.
  text: ["Memory usage: ... bytes free, ... bytes total"]
  regex: 'cuda_dnn.*usage: (\d{11,}|[4-9]\d{9}) bytes free'

- name: driver-version
  kind: environment
  strength: cause
  advice: The NVIDIA driver does not suit this CUDA. Update it (and reboot), or install a framework build for older CUDA.
  text:
    - driver version is insufficient
    - cudaErrorInsufficientDriver
    - NVIDIA driver on your system is too old
    - Driver/library version mismatch
    - CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
    - unsupported display driver / cuda driver combination
    - forward compatibility was attempted on non supported HW
    - CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE
    - "Error 802: system not yet initialized"
    - CUDA_ERROR_SYSTEM_NOT_READY
    - API call is not supported in the installed CUDA driver
    - CUDA driver is a stub library
    - compiled with an unsupported toolchain
    - UNSUPPORTED_PTX_VERSION
    - cudaErrorUnsupportedPtxVersion

- name: no-kernel-for-card
  kind: environment
  strength: cause
  advice: This build has no code for this GPU. Install or compile one for the card's generation.
  text:
    - no kernel image is available
    - CUDA_ERROR_NO_BINARY_FOR_GPU
    - cudaErrorNoKernelImageForDevice
    - hipErrorNoBinaryForGpu
    - invalid device function
    - hipErrorInvalidDeviceFunction
    - device kernel image is invalid
    - CUDA_ERROR_INVALID_PTX
    - CUDA_ERROR_INVALID_IMAGE
    - PTX JIT compilation failed
    - _STATUS_ARCH_MISMATCH
    - Unsupported gpu architecture
    - invalid value for --gpu-architecture
    - Unknown CUDA arch
    - "rocBLAS error: Cannot read ... TensileLibrary"
    - FlashAttention only supports Ampere GPUs or newer
    - only supports devices of CUDA Capability
    - Bfloat16 is only supported on GPUs with compute capability
    - named symbol not found
    - cuBLAS API failed with status 15
    - Code object build failed
    - HIPRTC_ERROR_COMPILATION
    - hipErrorInvalidImage
    - is not defined for option 'gpu-name'
    - Unsupported .version

- name: cuda-compiler
  kind: environment
  strength: fatal
  advice: >-
    A part of the CUDA toolkit (ptxas, nvcc or libdevice) is missing or too old. Install the toolkit that the
    framework needs; XLA finds it through XLA_FLAGS=--xla_gpu_cuda_data_dir=FOLDER.
  unless: [Relying on driver, Falling back, may result in]
  text:
    - libdevice not found at
    - libdevice is required by this HLO module
    - "Error: ... Failed to launch ptxas"
    - "Error: ... Couldn't invoke ptxas"
    - "Error: ... ptxas exited with non-zero error code"
    - "Error: ... Couldn't find a suitable version of ptxas"
    - No PTX compilation provider is available
    - ptxas returned an error during compilation
    - "Error: CUDA_HOME environment variable is not set"
    - CUDA_HOME does not exist, unable to compile
    - "Error: Ninja is required"
    - "Error: ... JIT compilation failed"
    - "Error: ... Could not find MSVC"
    - "Error: ... Cannot find a working triton installation"
    - unsupported GNU version
    - "Error: ... Failed to find C compiler"
    - detected CUDA version ... mismatches the version
    - does not match the version torch was compiled with
    - compiled with a version of Cuda that does not match
    - were compiled with different CUDA
    - "nvrtc: error: failed to open"

- name: host-memory
  kind: host_oom
  strength: fatal
  advice: &less-ram >-
    The machine's RAM ran out. Use a smaller batch or fewer loader workers, and keep less data in memory.
  unless: [The caller indicates, static TLS]
  text:
    - by allocator cpu
    - by allocator mklcpu
    - by allocator gpu_host_bfc
    - by allocator cuda_host_bfc
    - Allocator (cpu) ran out of memory
    - Allocator (mklcpu) ran out of memory
    - host_bfc) ran out of memory
    - "DefaultCPUAllocator: can't allocate memory"
    - "DefaultCPUAllocator: not enough memory"
    - "not enough memory: you tried to allocate"
    - Unable to allocate ... for an array with shape
    - Unable to allocate array with shape
    - "[Errno 12]"
    - "Error: ... Cannot allocate memory"
    - unable to mmap ... Cannot allocate memory
    - "fork: Cannot allocate memory"
    - paging file is too small
    - page file is too small
    - DLL load failed ... 页面文件太小
    - DLL load failed ... 内存资源不足
    - DLL load failed ... ページング ファイルが小さすぎる
    - DLL load failed ... 페이징 파일이 너무 작
    - DLL load failed ... Auslagerungsdatei ist zu klein
    - DLL load failed ... fichier de pagination est insuffisant
    - DLL load failed ... archivo de paginación es demasiado pequeño
    - DLL load failed ... Файл подкачки слишком мал
    - Not enough storage is available to
    - "[WinError 1455]"
    - "[WinError 8]"
    - "[WinError 1450]"
    - Not enough memory resources are available
    - "error: (-4:Insufficient memory)"
    - ArrowMemoryError
    - OpenBLAS ... Memory allocation still failed
    - "LLVM ERROR: out of memory"
    - Unable to allocate section memory
    - memory allocation of ... bytes failed
    - Failed to allocate memory for the batch of component
    - Failed to allocate host memory
    - unable to mmap memory
    - C10 Out of Memory
    - can't allocate region
    - "Error: ... Unable to allocate ... for array"
    - cannot allocate memory for thread-local data
    - Windows error 1455
    - "error code: <1455>"
    - Fail to alloc memory of ... size, error code is 12
    - Failed to allocate CPU Memory
    - due to the node running low on memory
    - RayOutOfMemoryError
    - "RESOURCE_EXHAUSTED: Out of memory allocating"

- name: oom-killer
  kind: host_oom
  strength: cause
  advice: The job was killed for using too much RAM. Ask for more (Slurm's `--mem`), or use fewer loader workers.
  text:
    - Detected ... oom-kill event
    - Detected ... oom_kill event
    - Exceeded job memory limit
    - Exceeded step memory limit
    - exceeded memory limit ... being killed
    - "srun: error: ... Out Of Memory"
    - "Out of memory: Kill"
    - Memory cgroup out of memory
    - "Reason: OOMKilled"
    - TERM_MEMLIMIT
    - "job killed: mem ... exceeded limit"
    - crashed after using all available RAM
    - tried to allocate more memory than is available

- name: gpu-library-missing
  kind: environment
  strength: fatal
  advice: A CUDA library is missing or mismatched. Install the CUDA and cuDNN that this framework version needs.
  text:
    - Could not load library ... cudnn
    - Could not load library ... cublas
    - Could not locate zlibwapi.dll
    - Could not locate cudnn
    - Unable to load any of {libcudnn
    - Cannot load symbol cudnn
    - Cannot load symbol cublas
    - Could not load symbol cublas
    - "Error: Library ... is not found or cannot be loaded"
    - Cannot load cudnn shared library
    - third-party dynamic library ... is not configured correctly
    - "Error: ... CUDA Setup failed"
    - Outdated ... installation found
    - "Error: Unable to load cu"
    - "Error: ... Unable to use CUDA because of the following issues"
    - CuPy is not correctly installed
    - NvvmSupportError
    - libcuda.so cannot found
    - CUDA_PATH is set but CUDA wasn't able to be loaded
    - Failed to load library ... onnxruntime_providers_cuda
    - nvmlInit_v2_() INTERNAL ASSERT FAILED

- name: card-taken
  kind: gpu_busy
  strength: fatal
  advice: Another program has this GPU to itself. Wait for it, or use another card.
  text:
    - busy or unavailable
    - cudaErrorDevicesUnavailable
    - CUDA_ERROR_DEVICE_UNAVAILABLE
    - CUDA_ERROR_DEVICE_ALREADY_IN_USE
    - exclusive-thread device already in use
    - cuDevicePrimaryCtxRetain ... CUDA_ERROR_INVALID_DEVICE
    - cuCtxCreate ... CUDA_ERROR_INVALID_DEVICE

- name: no-room-for-context
  kind: gpu_busy
  if_alone: gpu_init
  strength: fatal
  advice: The GPU was full before the job had put anything on it. Wait, or use another card.
  text:
    - cuDevicePrimaryCtxRetain ... OUT_OF_MEMORY
    - cuCtxCreate ... OUT_OF_MEMORY
    - failed initializing StreamExecutor ... OUT_OF_MEMORY
    - unable to create StreamExecutor ... OUT_OF_MEMORY
    - Failed to create stream executor ... OUT_OF_MEMORY
    - implicit initialization on GPU ... out of memory
    - cudaSetDevice ... out of memory
    - cudaGetDevice() failed ... out of memory
    - out of memory at ... THCGeneral.c
    - "THCGeneral.c ... error=2 : out of memory"
    - out of memory at ... csrc/cuda/Module.cpp
    - Free memory on device ... on startup is less than desired

# ---- Hardware

- name: hardware-fault
  kind: gpu_fault
  strength: cause
  advice: The GPU reported a hardware fault. Use another card, and show `nvidia-smi -q` and `dmesg` to the machine's owner.
  text:
    - uncorrectable ECC error
    - ECC_UNCORRECTABLE
    - cudaErrorECCUncorrectable
    - uncorrectable NVLink error
    - NVLINK_UNCORRECTABLE
    - over nvlink or a hardware error
    - fallen off the bus
    - GPU is lost
    - Unable to determine the device handle for GPU
    - "NVRM: Xid"
    - GPU requires reset
    - HW Exception by GPU
    - DXGI_ERROR_DEVICE_HUNG
    - DXGI_ERROR_DEVICE_REMOVED
    - GPU device instance has been suspended
    - ERROR_DEVICE_LOST
    - Caused GPU Hang Error
    - Caused GPU Timeout Error

- name: kernel-crash
  kind: gpu_fault
  strength: cause
  advice: >-
    Code on the GPU crashed. If it does so at the same step on another card, suspect a custom kernel or an index out
    of range; if not, the card, its power supply or its driver.
  text:
    - unspecified launch failure
    - CUDA_ERROR_LAUNCH_FAILED
    - cudaErrorLaunchFailure
    - hipErrorLaunchFailure
    - illegal memory access
    - CUDA_ERROR_ILLEGAL_ADDRESS
    - cudaErrorIllegalAddress
    - an illegal instruction was encountered
    - CUDA_ERROR_ILLEGAL_INSTRUCTION
    - error ... misaligned address
    - CUDA_ERROR_HARDWARE_STACK_ERROR
    - launch timed out and was terminated
    - CUDA_ERROR_LAUNCH_TIMEOUT
    - cudaErrorLaunchTimeout
    - Memory access fault by GPU
    - HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION
    - HSA_STATUS_ERROR_EXCEPTION

- name: no-gpu
  kind: environment
  strength: symptom
  advice: The framework finds no GPU. Check `nvidia-smi`, CUDA_VISIBLE_DEVICES, and that this is its GPU build.
  regex: "Error|ERROR|Exception|error|failed|FAIL|^Found no|^NVIDIA-SMI|^No OpKernel|ARGUMENT|^Failed"
  text:
    - not compiled with CUDA
    - not compiled with GPU support
    - Not compiled with ... GPU support
    - not linked with support for cuda
    - Found no NVIDIA driver
    - No CUDA GPUs are available
    - No HIP GPUs are available
    - no CUDA-capable device is detected
    - no ROCm-capable device is detected
    - CUDA_ERROR_NO_DEVICE
    - cudaErrorNoDevice
    - failed call to cuInit
    - Unexpected error from cudaGetDeviceCount
    - CUDA unknown error - this may be due
    - CUDA driver initialization failed
    - CudaSupportError
    - communicate with the NVIDIA driver
    - Failed to initialize NVML
    - "Error: Unable to initialize backend"
    - "Unknown backend: 'gpu' requested"
    - no supported devices found for platform CUDA
    - No supported gpu backend found
    - torch.cuda.is_available() is False
    - only supported with GPUs, no GPUs found
    - Distributed package doesn't have NCCL built in
    - Cannot assign a device ... GPU ... but available devices are
    - Cannot use GPU version in CPU-only
    - Compile with USE_CUDA=1
    - GPU Tree Learner was not enabled
    - No OpKernel was registered to support Op 'Cudnn
    - No OpKernel was registered to support Op 'Nccl
    - Could not satisfy explicit device specification ... no devices matching
    - "requested gpu: ... But your machine only has"
    - Invalid CUDA 'device= ... requested
    - only supports NHWC ... on device type CPU
    - only supports the NHWC tensor format on the CPU
    - CUDA is not available
    - Cannot access accelerator device when none is available

# ---- Memory outside the framework's pool

- name: library-out-of-memory
  kind: gpu_init
  strength: fatal
  advice: &leave-room >-
    A GPU library found no memory outside the framework's pool. Turn on memory growth, or lower the memory fraction.
  text:
    - CUDNN_STATUS_ALLOC_FAILED
    - CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED
    - CUBLAS_STATUS_ALLOC_FAILED
    - CUSOLVER_STATUS_ALLOC_FAILED
    - CUSPARSE_STATUS_ALLOC_FAILED
    - CURAND_STATUS_ALLOCATION_FAILED
    - CUFFT_ALLOC_FAILED
    - HIPBLAS_STATUS_ALLOC_FAILED
    - rocblas_status_memory_error
    - miopenStatusAllocFailed
    - error before creating cudnn handle ... out of memory
    - Failed to load in-memory CUBIN ... OUT_OF_MEMORY
    - Failed to load PTX text ... OUT_OF_MEMORY
    - failed to get PTX kernel ... OUT_OF_MEMORY
    - Failed to get module function ... OUT_OF_MEMORY
    - cuModuleLoad ... OUT_OF_MEMORY
    - could not allocate CUDA stream ... OUT_OF_MEMORY
    - Failed to create stream ... OUT_OF_MEMORY
    - Failed to instantiate CUDA graph ... OUT_OF_MEMORY
    - ran out of memory trying to instantiate

- name: cudnn-failed-with-memory-full
  kind: gpu_init
  strength: fatal
  advice: *leave-room
  text: ["Memory usage: ... bytes free, ... bytes total"]
  regex: 'cuda_dnn.*usage: \d{1,9} bytes free'

- name: nccl-out-of-memory
  kind: gpu_init
  strength: symptom
  advice: NCCL found no GPU memory outside the framework's pool. Lower the memory fraction or the batch size.
  text: [Failed to CUDA calloc, Cuda failure ... 'out of memory']

- name: library-handle
  kind: gpu_init
  strength: symptom
  advice: &leave-room-or-versions >-
    A GPU library could not start, usually because the framework's pool left it no memory. Turn on memory growth, or
    lower the memory fraction. If neither helps, check the CUDA and cuDNN versions.
  text:
    - Could not create cudnn handle
    - cudnn library could not create a handle
    - failed to create cublas handle
    - failed to create rocBLAS handle
    - Failed to create cuBlas instance
    - Failed to create cuSolverDN instance
    - CUDNN_STATUS_NOT_INITIALIZED
    - CUBLAS_STATUS_NOT_INITIALIZED
    - CUSOLVER_STATUS_NOT_INITIALIZED
    - CUSPARSE_STATUS_NOT_INITIALIZED
    - CURAND_STATUS_INITIALIZATION_FAILED
    - gpusolverDnCreate ... failed
    - cusolverDnCreate ... failed
    - cuSolver internal error
    - cuSolver has not been initialized
    - Cublas create handle fail
    - CUSOLVER_STATUS_INTERNAL_ERROR
    - cuBlas has not been initialized
    - cuSolver allocation failed
    - cuBlas resource allocation failed
    - could not create miopen handle
    - cannot create Cublas handle
    - Cannot create Curand generator
    - gpublasCreate ... failed
    - cublasCreate ... failed
    - "cublas runtime error : library not initialized"
    - "cublas runtime error : resource allocation failed"
    - Failed to create cuFFT
    - failed to make cuFFT
    - Failed to initialize batched cufft plan
    - CUFFT_INTERNAL_ERROR

# ---- The framework's pool

- name: allocator-warning
  kind: gpu_oom
  strength: warning
  explains: [no-algorithm]
  advice: &smaller >-
    The work does not fit in the GPU's memory. Use a smaller batch, smaller inputs or a card with more memory.
  text:
    - ran out of memory ... The caller indicates
    - algorithm_picker ... out of memory
    - "Garbage collection: deallocate free memory regions"
    - failed with OOM on device
    - pytorch allocator cache flushes
    - Can't reduce memory use below

- name: pinned-memory
  kind: host_oom
  strength: warning
  tells: driver
  advice: Page-locked RAM ran out. Use a smaller batch, and keep less data in memory.
  text:
    - could not allocate pinned host memory
    - failed to alloc ... bytes on host
    - Failed to allocate ... of pinned host memory

- name: pool-cannot-grow
  kind: gpu_oom
  strength: warning
  tells: driver
  advice: *smaller
  unless: ["Error: ", "Exception: "]
  text:
    - "failed to allocate ... from device"
    - "CUDA error (failed to allocate"
    - cuMemAllocAsync failed to allocate
    - cuMemAlloc failed to allocate
    - algorithm_picker ... Failed to allocate request
    - Not enough memory to allocate

- name: tensorflow-oom
  kind: gpu_oom
  strength: fatal
  advice: *smaller
  text:
    - Allocator ( ... ran out of memory trying
    - Ran out of memory trying ... See logs for memory state
    - OOM when allocating ... by allocator
    - EigenAllocator for GPU ran out of memory

- name: torch-oom
  kind: gpu_oom
  strength: fatal
  advice: *smaller
  text:
    - CUDA out of memory
    - HIP out of memory
    - XPU out of memory
    - NPU out of memory
    - MPS backend out of memory
    - "Error: Invalid buffer size:"
    - "OutOfMemoryError: Allocation on device"
    - Allocation on device ... would exceed allowed memory
    - No executable batch size found

- name: xla-oom
  kind: gpu_oom
  strength: fatal
  advice: *smaller
  text:
    - of memory while trying to allocate
    - Failed to allocate request for
    - Ran out of memory in memory space
    - Error allocating device buffer
    - Attempting to reserve ... That was not possible
    - Attempting to allocate ... That was not possible
    - byte size of input/output arguments ... exceeds the base limit

- name: framework-oom
  kind: gpu_oom
  strength: fatal
  advice: *smaller
  text:
    - Out of memory allocating ... allocated so far
    - out of memory to allocate ... bytes (total
    - Out of memory error on GPU
    - Failed to allocate memory for requested buffer
    - Available memory of ... is smaller than requested bytes
    - Memory allocation error on worker
    - "std::bad_alloc: ... out of memory"
    - "std::bad_alloc: CUDA error"
    - "bad_alloc ... cudaErrorMemoryAllocation"
    - "bad allocation: ... out of memory"
    - "bad allocation: cudaErrorMemoryAllocation"
    - rmm::out_of_memory
    - "cudaMalloc failed"
    - cudaMalloc retry failed
    - Call to cuMemAlloc results in CUDA_ERROR_OUT_OF_MEMORY
    - "MemoryError: cuMemAlloc failed"
    - "MemoryError: Error allocating ... bytes of device memory"
    - Check failed ... cudaSuccess (2 vs. 0)
    - CUDNN failed to allocate the scratch space
    - Could not allocate tensor with ... bytes
    - not enough GPU video memory
    - kIOGPUCommandBufferCallbackErrorOutOfMemory
    - "[metal::malloc]"
    - No available memory for the cache blocks
    - Make sure you have enough GPU RAM
    - enforce allocating <= available failed
    - DeviceMemoryAllocator fail to allocate memory
    - CNMEM_STATUS_OUT_OF_MEMORY
    - NVML_SUCCESS == r INTERNAL ASSERT FAILED
    - NVML_SUCCESS == ... nvmlDeviceGetHandleByPciBusId

- name: tensor-not-allocated
  kind: gpu_oom
  strength: symptom
  advice: *smaller
  text:
    - OOM when allocating
    - Dst tensor is not initialized
    - unable to allocate output tensor
    - Current allocation summary follows
    - "ResourceExhaustedError ... failed to allocate"
    - "Resource exhausted: ... failed to allocate"
    - "ResourceExhaustedError: Graph execution error"
    - "ResourceExhaustedError: Exception encountered when calling"
    - "ResourceExhaustedError: ... root error(s) found"
    - "Error: ... failed to allocate ... from device"
    - Failed to allocate scratch buffer
    - Failed to allocate the requested memory size

- name: torch-no-algorithm
  kind: gpu_oom
  strength: symptom
  advice: cuDNN found no algorithm that fits, which nearly always means too little GPU memory. Use a smaller batch.
  text: [Unable to find a valid cuDNN algorithm, FIND was unable to find an engine]

- name: no-algorithm
  kind: gpu_init
  strength: symptom
  advice: *leave-room-or-versions
  text:
    - No algorithm worked
    - No algorithm without scratch worked
    - "Error: ... Failed to determine best cudnn convolution algorithm"
    - "Error: ... All algorithms tried for ... failed"
    - Failed to find any forward convolution algorithm

- name: cudnn-failed
  kind: gpu_init
  strength: symptom
  advice: *leave-room-or-versions
  unless: [Profiling failure, Plan failed]
  text:
    - Failed to get convolution algorithm
    - DNN library initialization failed
    - using StreamExecutor without DNN support
    - Failed to initialize DNN support
    - No DNN in stream executor
    - No DNN support for stream
    - No DNN for stream
    - Fail to find the dnn implementation
    - cudnn Pool ... launch failed
    - dnn PoolForward launch failed
    - dnn PoolBackward launch failed
    - cuDNN ... launch failure
    - Check failed ... GetConvolveAlgorithms
    - Check failed ... GetConvolveBackward
    - Failed to call ThenRnn
    - Failed to call DoRnn
    - CUDNN_STATUS_INTERNAL_ERROR
    - CUDNN_STATUS_EXECUTION_FAILED

- name: cublas-failed
  kind: gpu_init
  strength: symptom
  advice: *leave-room-or-versions
  text:
    - Blas ... launch failed
    - using StreamExecutor without BLAS support
    - Failed to initialize BLAS
    - No blas support for stream
    - No BLAS support in stream
    - No BLAS for stream
    - Unable to get Blas support

- name: cudnn-unusable
  kind: environment
  strength: symptom
  advice: cuDNN is missing or does not suit this framework. Install the version that the framework was built with.
  text: [DNN library is not found, GET was unable to find an engine]

- name: old-cublas
  kind: environment
  strength: symptom
  advice: This nearly always means a CUDA that is older than the card. Install a newer build of the framework.
  text: ["cublas runtime error : the GPU program failed to execute"]

- name: no-session
  kind: gpu_busy
  if_alone: gpu_init
  strength: symptom
  advice: TensorFlow could not open the GPU, usually because it is full. Wait, or use another card.
  text: ["InternalError: Failed to create session"]
- name: gpu-out-of-memory
  kind: gpu_oom
  strength: symptom
  advice: *smaller
  regex: "(?i)cuda|gpu|hip|vram|device|video|RuntimeError|torch|cudnn|_CL|mlx"
  unless: [NCCL WARN]
  text:
    - out of memory
    - OutOfMemory
    - cudaErrorMemoryAllocation
    - not enough GPU memory
    - not have enough GPU memory
    - insufficient GPU memory
    - MEM_OBJECT_ALLOCATION_FAILURE
    - OUT_OF_DEVICE_MEMORY

- name: gpu-allocation-failed
  kind: gpu_oom
  strength: symptom
  advice: *smaller
  regex: '^(?=.*(Error|ERROR|Exception))(?=.*(?i:cuda|gpu|\bhip|vram|device mem))|^failed to allocate memory$'
  text:
    - failed to allocate
    - unable to allocate
    - could not allocate
    - cannot allocate
    - allocation failed
    - not enough memory
    - insufficient memory

- name: memory-error
  kind: host_oom
  strength: symptom
  advice: *less-ram
  regex: 'MemoryError(:|$|\(| in )|bad_alloc|bad allocation|[Ee]rror.*[Oo]ut of memory'
  text: [MemoryError, "std::bad_alloc", bad allocation, out of memory]

- name: killed
  kind: host_oom
  strength: symptom
  tells: sigkill
  advice: &killed >-
    A process was killed outright, which is what Linux does when RAM runs out. Use fewer loader workers or a smaller
    batch, and keep less data in memory.
  text:
    - "killed by signal: Killed"
    - "failed (exitcode: -9)"
    - "exits with return code = -9"
    - terminated with signal SIGKILL
    - "died with <Signals.SIGKILL"
    - exited on signal 9
    - terminated with code -9
    - "{SIGKILL(-9)}"
    - "exit code 137 (interrupted by signal 9"

- name: shell-killed
  kind: host_oom
  strength: symptom
  tells: sigkill
  advice: *killed
  text: [Killed]
  regex: '(^|[\d\]]|\d: )Killed(: 9)?$|(line \d+:|^\[\d\]\+?) (\d+ )?[Kk]illed\b|^zsh: killed'

- name: rank-killed
  kind: host_oom
  strength: warning
  tells: sigkill
  advice: *killed
  text: [Signal 9 (SIGKILL) received by PID]

- name: cuda-unknown-error
  kind: gpu_fault
  strength: symptom
  advice: The driver stopped answering. Use another card, or reboot; `dmesg` may say why.
  text:
    - "CUDA error: unknown error"
    - Cuda failure 999
    - "CUDA driver error: unknown error"
    - could not synchronize ... CUDA_ERROR_UNKNOWN
    - CPU Memcpy failed
    - "cuda runtime error (30) : unknown error"
    - "cuda runtime error (999) : unknown error"
    - Error polling for event status
    - Unexpected Event status
    - GPU sync failed

- name: import-failed
  kind: environment
  strength: symptom
  advice: A library is missing or does not suit the others. Activate the right environment, or reinstall the framework.
  text:
    - "Error: ... cannot open shared object file"
    - error while loading shared libraries
    - "Error: ... undefined symbol"
    - cannot allocate memory in static TLS block
    - cannot find -lcu
    - "cuda_runtime.h: No such file"
    - "Error: ... compiled using NumPy 1.x"
    - "Error: ... requires the ... library but it was not found"
    - symbol lookup error
    - "Error: ... version `GLIBC"
    - "Error: ... version `CXXABI"
    - "Error: ... not defined in file libcu"
    - "Error: DLL load failed"
    - "Error: ... Error loading ... or one of its dependencies"
    - "ImportError: Could not find ... .dll"
    - "Error: ... Library not loaded"
    - "Error: ... CuPy failed to load"
    - Failed to load the native TensorFlow runtime
    - "Error: No module named 'tensorflow"
    - "Error: No module named 'torch"
    - "Error: No module named 'keras"
    - "Error: No module named 'jax"
    - "Error: No module named 'tf_keras"
    - "Error: No module named 'cupy"
    - "Error: No module named 'paddle"
    - "Error: No module named 'mxnet"
    - "Error: No module named 'onnxruntime"
    - "Error: No module named 'xgboost"
    - "Error: No module named 'mmcv._ext"
    - "Error: numpy.core.multiarray failed to import"
    - "Error: numpy.dtype size changed"
    - "Error: Descriptors cannot ... be created directly"
    - "Error: Couldn't load custom C++ ops"
    - "Error: operator torchvision::nms does not exist"
    - "Error: jaxlib ... version ... jax"
    - "Error: Error building extension"
    - compiled to use ... instructions, but these aren't available
    - Illegal instruction (core dumped)

- name: toolkit-problem
  kind: environment
  strength: symptom
  advice: A part of CUDA is missing or mismatched. Install the versions that the framework and its extensions need.
  regex: '^[\w.]*(Error|Exception): .*(?i:\b(cuda|cudnn|cublas|nccl|nvcc|nvrtc|nvidia|ptxas|rocm|lib(cu|nv)\w+)\b(?![:.]\d))'
  unless: [KeyError, backend, tensor, kernel]
  text:
    - not found
    - be found
    - could not find
    - cannot find
    - is not installed
    - is not correctly set up
    - version mismatch
    - incompatible with
    - is too old
    - failed to load
    - could not load
    - unable to load
    - requires CUDA

# ---- Echoes

- name: crash
  kind: other
  strength: echo
  advice: The job crashed without saying why. Run it with PYTHONFAULTHANDLER=1 to see where.
  text:
    - Segmentation fault
    - (core dumped)
    - Fatal Python error
    - Windows fatal exception
    - terminate called after throwing
    - "Check failed:"
    - "exit code -107374"
    - "failed (exitcode: -6)"
    - "failed (exitcode: -11)"

- name: framework-error
  kind: other
  strength: echo
  advice: The framework failed without naming a cause. The lines before this one may say more.
  text:
    - "InternalError:"
    - InternalError (see above
    - "UnknownError:"
    - "AbortedError:"
    - "CancelledError:"
    - "RuntimeError: INTERNAL:"
    - "RuntimeError: UNKNOWN:"
    - "Error: RESOURCE_EXHAUSTED"
    - "Error: CUDA error"
    - "Error: cuda runtime error"
    - "Error: cublas runtime error"
    - "Error: cuDNN error"
    - "Error: HIP error"
    - "Error: (External)"
    - "Error: (Fatal)"
    - API call failed at
    - INTERNAL ASSERT FAILED
    - unhandled cuda error
    - ncclUnhandledCudaError
    - BackendCompilerFailed
    - XGBoostError
    - MXNetError
    - The following operation failed in the TorchScript interpreter
    - "Error: CUDNN_STATUS"
    - "Error: miopenStatus"
    - EnforceNotMet

- name: peer-failed
  kind: other
  strength: echo
  tells: peer
  advice: Another process of the job failed or stopped answering. Its own error should be earlier in the log.
  text:
    - ChildFailedError
    - ProcessRaisedException
    - ProcessExitedException
    - terminated with the following error
    - terminated with exit code
    - terminated with signal
    - background workers are no longer alive
    - is closed and has insufficient elements
    - CalledProcessError
    - "Error: Caught ... in DataLoader worker"
    - "Error: Caught ... in replica"
    - "Error: Caught ... in pin memory thread"
    - "Error: DataLoader worker"
    - Pin memory thread exited unexpectedly
    - BrokenPipeError
    - BrokenProcessPool
    - TerminatedWorkerError
    - ConnectionResetError
    - ConnectionRefusedError
    - EOFError
    - queue.Empty
    - Connection closed by peer
    - Connection reset by peer
    - "Error: ... Timed out waiting"
    - "Error: Socket Timeout"
    - DistBackendError
    - DistNetworkError
    - DistStoreError
    - "Error: NCCL"
    - ncclSystemError
    - ncclInternalError
    - ncclRemoteError
    - Watchdog caught collective operation timeout
    - Horovod has been shut down
    - RayTaskError
    - RayActorError
    - TuneError
    - TrainingFailedError
    - Number of consecutive failures
    - "SignalException: Process"

- name: interrupted
  kind: other
  strength: echo
  tells: interrupt
  advice: The job was interrupted.
  text: [KeyboardInterrupt, SystemExit]
  regex: '(KeyboardInterrupt|SystemExit)(:.*)?$'

# ---- Facts. They come last, so that they hide no error on the same line.

- name: gpu-created
  kind: none
  strength: notice
  tells: on-gpu
  advice: No action is needed.
  text:
    - Created device ... device:GPU
    - Created TensorFlow device ... GPU
    - Creating TensorFlow device
    - Loaded cuDNN version
    - initialized for platform CUDA
    - "GPU available: True ... used: True"
    - "Using device: cuda"
    - Using cuda device

- name: card-memory
  kind: none
  strength: notice
  tells: free-memory
  advice: No action is needed.
  text: ["totalMemory: ... freeMemory:", "Free memory:"]
  regex: '^(totalMemory: .* freeMemory|Free memory): [\d.]+[MG]iB$'
