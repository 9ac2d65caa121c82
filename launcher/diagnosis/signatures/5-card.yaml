# A card that is taken, broken or absent.

- name: card-taken
  kind: gpu_busy
  strength: fatal
  advice: >-
    Another program has this GPU to itself. Wait for it, or use another card. If `nvidia-smi` shows no other
    program, the driver is at fault.
  text:
    - busy or unavailable
    - cudaErrorDevicesUnavailable
    - CUDA_ERROR_DEVICE_UNAVAILABLE
    - CUDA_ERROR_DEVICE_ALREADY_IN_USE
    - exclusive-thread device already in use
    - cuDevicePrimaryCtxRetain ... CUDA_ERROR_INVALID_DEVICE
    - cuCtxCreate ... CUDA_ERROR_INVALID_DEVICE
    - "Error: No free GPU"
    - GPUs are occupied
    - GPUs are busy
    - CUDA_ERROR_MPS_MAX_C

- name: no-room-for-context
  kind: gpu_busy
  if_alone: gpu_init
  strength: fatal
  advice: &card-was-full The GPU was full before the job had put anything on it. Wait, or use another card.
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
    - Failed to retain context ... OUT_OF_MEMORY
    - Failed to query available memory for GPU
    - failed to query device memory info ... OUT_OF_MEMORY
    - cudaMemGetInfo ... out of memory
    - cuMemGetInfo ... out of memory

- name: no-room-to-start
  kind: gpu_busy
  if_alone: gpu_init
  strength: fatal
  advice: *card-was-full
  text: ["error: out of memory", "(2) : out of memory"]
  raised_by: [_cuda_init(, _cuda_setDevice(, _cuda_exchangeDevice(, cudaMemGetInfo(]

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
    - CUDA_ERROR_CONTAINED
    - double bit ECC error
    - GPU reset begin
    - GPU will not respond to more commands
    - victim of GPU error/recovery
    - DXGI_ERROR_DEVICE_RESET
    - ERROR_GPU_IS_LOST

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
    - CUDA_ERROR_INVALID_PC
    - CUDA_ERROR_INVALID_ADDRESS_SPACE
    - "error: invalid program counter"
    - "error: hardware stack error"
    - cudaErrorIllegalInstruction
    - cudaErrorMisalignedAddress
    - hipErrorIllegalAddress
    - HSA_STATUS_ERROR_MEMORY_FAULT
    - HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION
    - Caused GPU Address Fault Error

- name: empty-gpu-list
  kind: environment
  strength: symptom
  advice: The script took the first GPU of an empty list. Check `nvidia-smi`, and that this is the framework's GPU build.
  text: ["IndexError: list index out of range"]
  raised_by: [set_memory_growth(, device_configuration(, "physical_devices[0]", "'GPU')[0]", '"GPU")[0]']

- name: no-gpu
  kind: environment
  strength: symptom
  advice: The framework finds no GPU. Check `nvidia-smi`, CUDA_VISIBLE_DEVICES, and that this is its GPU build.
  regex: "Error|ERROR|Exception|error|failed|FAIL|^Found no|^NVIDIA-SMI|^No OpKernel|ARGUMENT|^Failed|^docker"
  text:
    - not compiled with CUDA
    - not compiled with GPU support
    - Not compiled with ... GPU support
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
    - No OpKernel was registered to support Op 'Cudnn
    - No OpKernel was registered to support Op 'Nccl
    - Could not satisfy explicit device specification ... no devices matching
    - "requested gpu: ... But your machine only has"
    - Invalid CUDA 'device= ... requested
    - only supports NHWC ... on device type CPU
    - only supports the NHWC tensor format on the CPU
    - CUDA is not available
    - Cannot access accelerator device when none is available
    - cudaGetDevice() failed
    - GPU:0 unknown device
    - Not enough GPU hardware devices
    - could not find registered platform
    - has no attribute '_cuda_
    - is not in the list of known backends
    - Unknown backend cuda
    - Must have at least one device
    - could not select device driver
    - Driver Not Loaded
    - not linked with support for
    - unknown error at ... THCGeneral.c
    - "Could not run ... torchvision:: ... backend"
    - implementation for device cuda ... not found
    - Tree Learner was not enabled
    - No visible GPU devices
    - hipErrorNoDevice
