# Broad rules, for wordings that no earlier signature knows, such as an application's own.

- name: gpu-out-of-memory
  kind: gpu_oom
  strength: symptom
  advice: *smaller
  regex: '(?i)cuda|gpu|\bhip|vram|device|video|RuntimeError|torch|cudnn|_CL|mlx|metal|graphics|RESOURCE.EXHAUSTED|^out of memory$'
  unless: &not-the-card
    [NCCL WARN, has no attribute, is not defined, cannot import, No such file, host memory, CPU memory, on host]
  text:
    - out of memory
    - out-of-memory
    - OutOfMemory
    - out of GPU memory
    - out of CUDA memory
    - out of device memory
    - out of video memory
    - out of VRAM
    - cudaErrorMemoryAllocation
    - MEM_OBJECT_ALLOCATION_FAILURE
    - not enough GPU memory
    - not have enough GPU memory
    - not have enough VRAM
    - n't have enough GPU memory
    - not enough GPU RAM
    - not enough VRAM
    - not enough video memory
    - insufficient GPU memory
    - insufficient VRAM
    - GPU memory is not enough
    - GPU memory is insufficient
    - GPU memory exhausted

- name: gpu-allocation-failed
  kind: gpu_oom
  strength: symptom
  advice: *smaller
  regex: '^(?=.*(Error|ERROR|Exception|FATAL))(?=.*(?i:cuda|gpu|\bhip|vram|device|\bmps))|^failed to allocate memory$'
  unless: *not-the-card
  text:
    - failed to allocate
    - unable to allocate
    - could not allocate
    - cannot allocate
    - allocation failed
    - not enough memory
    - have enough memory
    - not enough free memory
    - insufficient memory
    - into GPU memory
    - GPU OOM
    - CUDA OOM
    - OOM on GPU

- name: says-oom
  kind: gpu_oom
  strength: symptom
  advice: *smaller
  regex: '^[\w.]*(RuntimeError|Exception): .*\bOOM\b'
  unless: [kill, host, CPU, " RAM", Hint]
  text: ["RuntimeError:", "Exception:"]

- name: memory-error
  kind: host_oom
  strength: symptom
  advice: *less-ram
  regex: 'MemoryError(:|$|\(| in )|bad_alloc|bad allocation|[Ee]rror.*[Oo]ut of memory'
  text: [MemoryError, "std::bad_alloc", bad allocation, out of memory]

- name: host-allocation-failed
  kind: host_oom
  strength: symptom
  advice: *less-ram
  regex: '^(?=.*(Error|ERROR|Exception|FATAL|malloc))(?=.*(?i:memory|bytes|\bram\b))'
  unless: [The caller indicates, static TLS]
  text:
    - failed to allocate
    - unable to allocate
    - could not allocate
    - cannot allocate
    - not enough memory
    - insufficient memory
    - not enough RAM
    - insufficient RAM
    - out of host memory
    - out of system memory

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
    - returned non-zero exit status 137
    - exit code 137

- name: shell-killed
  kind: host_oom
  strength: symptom
  tells: sigkill
  advice: *killed
  text: [Killed]
  regex: '(^|[\d\].]|\d: )Killed(: 9)?$|(line \d+:|^\[\d\]\+?) (\d+ )?[Kk]illed\b|^zsh: killed'

- name: rank-killed
  kind: host_oom
  strength: warning
  tells: sigkill
  advice: *killed
  text:
    - Signal 9 (SIGKILL) received by PID
    - "exitcode : -9"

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
    - failed to synchronize ... CUDA_ERROR_UNKNOWN
    - failed to enqueue ... CUDA_ERROR_UNKNOWN
    - cudaErrorUnknown
    - CUDA error(999)
    - "CUDA driver error: device not ready"
    - was already in an error state
    - CUDA failed with error unknown error

- name: import-failed
  kind: environment
  strength: symptom
  advice: &reinstall >-
    A library is missing or does not suit the others. Activate the right environment, or reinstall the framework.
  text:
    - "Error: ... cannot open shared object file"
    - error while loading shared libraries
    - "Error: ... undefined symbol"
    - cannot allocate memory in static TLS block
    - cannot find -lcu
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
    - "Error: numpy.core.multiarray failed to import"
    - "Error: numpy.dtype size changed"
    - "Error: Descriptors cannot ... be created directly"
    - "Error: Couldn't load custom C++ ops"
    - "Error: operator torchvision::nms does not exist"
    - "Error: jaxlib ... version ... jax"
    - "Error: Error building extension"
    - compiled to use ... instructions, but these aren't available
    - Illegal instruction (core dumped)
    - "Error: ... symbol not found in flat namespace"
    - "Error: ... Symbol not found:"
    - "Error: ... .so not found"
    - module compiled against API version
    - "RuntimeError: Numpy is not available"
    - incompatible Protobuf Gencode
    - "Error: ... requires TensorFlow"
    - "Error: ... version of Keras is Keras 3"
    - "OMP: Error #15"
    - MKL FATAL ERROR
    - "OSError: [WinError 126]"
    - "OSError: [WinError 127]"
    - "Error: Could not find module ... .dll"
    - "Error: cannot import name '_C'"
    - "Error: ... is used but incompatible"
    - "Error: No operator found for `memory_efficient"
    - "Error: ... has not been built"
    - "Error: ... XGBoost Library ... could not be loaded"
    - "ImportError: ... flash_attn"
    - "ImportError: ... bitsandbytes"
    - "nvcc: not found"
    - "nvcc: command not found"
    - Error compiling objects for extension

- name: loader-failed
  kind: environment
  strength: symptom
  advice: *reinstall
  regex: '^\S+\.so[.\d]*: '
  text: [cannot open shared object file, undefined symbol]

- name: framework-missing
  kind: environment
  strength: symptom
  advice: The framework or one of its extensions is not installed. Activate the right environment, or install it.
  text: ["Error: No module named"]
  regex: >-
    named '?(tensorflow|torch|keras|jax|tf_keras|cupy|paddle|mxnet|onnxruntime|xgboost|triton|flash_attn|apex|xformers|bitsandbytes|deepspeed|[\w.]*(cuda|\._C\b|\._ext\b))

- name: toolkit-problem
  kind: environment
  strength: symptom
  advice: The GPU or a part of CUDA is missing or mismatched. Install the versions that the framework and its extensions need.
  regex: >-
    ^[\w.]*(Error|Exception): .*(?i:\b(cuda|cudnn|cublas|nccl|nvcc|nvrtc|nvidia|ptxas|rocm|opencl|mps|(?<![/\\-])gpus?|gpuaccelerator|lib(cu|nv)\w+)\b(?![:.]\d))
  unless: [KeyError, "tensor ", tensors, kernel, layer, expected]
  text:
    - not found
    - be found
    - could not find
    - cannot find
    - no GPU
    - no NVIDIA GPU
    - device found
    - is not installed
    - is not available
    - unavailable
    - is not enabled
    - is not correctly set up
    - not able to use GPU
    - cannot initialize
    - version mismatch
    - incompatible with
    - is too old
    - failed to load
    - could not load
    - unable to load
    - requires CUDA
    - requires a GPU
    - GPU is required
    - CUDA is required
    - can only be used on
    - support bf16
    - support bfloat16
