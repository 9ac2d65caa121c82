# Missing or mismatched drivers and libraries.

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
    - "requirement error: unsatisfied condition: cuda"
    - CUDA_ERROR_STUB_LIBRARY
    - cudaErrorSystemDriverMismatch
    - cudaErrorCallRequiresNewerDriver
    - cudaGetErrorString symbol not found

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
    - requires .target sm_
    - too old to be supported by the triton
    - cuLaunchKernel ... failed with 'CUDA_ERROR_INVALID_HANDLE'
    - Could not initialize Tensile
    - invalid argument at ... THCGeneral.c
    - "THCGeneral.c ... error=11 : invalid argument"
    - does not support explicit gemm algorithms

- name: no-peer-access
  kind: environment
  strength: cause
  advice: These cards cannot reach each other's memory. Use cards that can, or set NCCL_P2P_DISABLE=1.
  unless: [NCCL INFO]
  text: [peer access is not supported, cudaErrorPeerAccessUnsupported, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED]

- name: cuda-compiler
  kind: environment
  strength: fatal
  advice: >-
    A part of the CUDA toolkit (ptxas, nvcc or libdevice) is missing or too old. Install the toolkit that the
    framework needs; XLA finds it through XLA_FLAGS=--xla_gpu_cuda_data_dir=FOLDER.
  unless: [Relying on driver, Falling back to compilation, may result in]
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
    - nvlink exited with non-zero error code
    - The CUDA linking API did not work
    - "Error: ... ptxas too old"
    - requires ptxas version
    - "error: Can't find libdevice directory"
    - nvcc fatal
    - No such file or directory ... bin/nvcc
    - "No such file or directory: 'nvcc"
    - OP_REQUIRES failed ... ptxas
    - CalledProcessError ... '-lcuda'
    - "fatal error: ... .h: No such file"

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
    - Could not load symbol cudnn
    - dll is in your library path
    - so.8 is in your library path
    - could not find ... in cuDNN DSO
    - could not find ... in cuBLAS DSO
    - LoadLibrary failed with error
    - NCCL WARN Failed to open libnvidia-ml
    - NVML Shared Library Not Found
    - Mismatched PJRT plugin
