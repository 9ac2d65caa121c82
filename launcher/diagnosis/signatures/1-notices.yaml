# Lines that a job can outlive. They come first, since most would match a failure further on.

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
    - We fallback to the NVIDIA driver for some compilation
    - redzone_allocator ... ptxas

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
    - CUDA backend failed to initialize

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
    - Could not load dynamic library ... cufft

- name: unsupported-card
  kind: environment
  strength: notice
  explains: [cudnn-failed, cublas-failed, library-handle, no-algorithm, torch-no-algorithm, cuda-unknown-error, bad-gpu-call]
  advice: This build of the framework does not support this GPU. Install one for the card's generation.
  text:
    - is not compatible with the current PyTorch installation
    - PyTorch no longer supports this GPU
    - requires CUDA_VERSION >= ... PyTorch was compiled
    - was not built with CUDA kernel binaries compatible

- name: driver-suspected
  kind: environment
  strength: notice
  explains: [library-handle]
  advice: cuDNN could not start, and the driver may be too old for this CUDA. Update it, and check for free GPU memory.
  text: [Possibly insufficient driver version]

- name: cublas-cannot-run
  kind: environment
  strength: notice
  explains: [cublas-failed, cudnn-failed]
  advice: cuBLAS started but could not run, as when CUDA is older than the card. Install a newer build of the framework.
  text: ["failed to run cuBLAS routine ... CUBLAS_STATUS_EXECUTION_FAILED"]

- name: other-library-not-loaded
  kind: none
  strength: notice
  advice: No action is needed.
  text: [Could not load dynamic library, Could not dlopen library, Couldn't open CUDA library]
