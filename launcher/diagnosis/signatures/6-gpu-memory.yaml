# GPU memory: first outside the framework's pool, then inside it, then the symptoms of both.

- name: library-out-of-memory
  kind: gpu_init
  strength: fatal
  advice: &leave-room >-
    A GPU library found no memory outside the framework's pool. Turn on memory growth, or lower the memory fraction.
    If the card has room, check the CUDA and cuDNN versions.
  text:
    - _STATUS_ALLOC_FAILED
    - CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED
    - CURAND_STATUS_ALLOCATION_FAILED
    - CUFFT_ALLOC_FAILED
    - rocblas_status_memory_error
    - miopenStatusAllocFailed
    - ran out of memory trying to instantiate

- name: driver-out-of-memory
  kind: gpu_init
  strength: fatal
  advice: *leave-room
  unless: [trying to allocate, Tried to allocate]
  # Kernels, modules, handles, streams, events and graphs all live outside the pool.
  text:
    - error before creating cudnn handle ... out of memory
    - Failed to load ... CUDA_ERROR_OUT_OF_MEMORY
    - Failed to get ... CUDA_ERROR_OUT_OF_MEMORY
    - Failed to create ... CUDA_ERROR_OUT_OF_MEMORY
    - Could not create ... CUDA_ERROR_OUT_OF_MEMORY
    - Failed to launch ... out of memory
    - LaunchKernel ... out of memory
    - ModuleLoad ... out of memory
    - ModuleGetFunction ... out of memory
    - StreamCreate ... out of memory
    - GetLastError() failed ... out of memory
    - could not allocate CUDA stream ... out of memory
    - Failed to instantiate ... out of memory
    - Failed to capture ... out of memory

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
  unless: [onnxruntime, "GPU="]
  text:
    - Failed to CUDA calloc
    - Cuda failure ... 'out of memory'
    - Failed to CUDA malloc
    - NCCL WARN Failed to CUDA

- name: library-handle
  kind: gpu_init
  strength: symptom
  advice: &leave-room-or-versions >-
    A GPU library could not start, usually because the framework's pool left it no memory. Turn on memory growth, or
    lower the memory fraction. If neither helps, check the CUDA and cuDNN versions.
  explains: [cudnn-unusable, cudnn-failed, no-session]
  unless: [HSA_STATUS]
  text:
    - Could not create cudnn handle
    - cudnn library could not create a handle
    - failed to create cublas handle
    - failed to create rocBLAS handle
    - Failed to create cuBlas instance
    - Failed to create cuSolver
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
    - _STATUS_NOT_INITIALIZED
    - Failed initializing math mode
    - failed to set stream for cu
    - Failed to set cuDNN stream
    - Failed to set cuBlas stream
    - failed to create random number generator
    - the library was not initialized
    - the resource allocation failed
    - cuSolverDN call failed with status =7
    - CUBLAS error(1)
    - CUBLAS error(3)
    - CUDNN error(1)
    - CUDNN error(2)
    - "Error: fft failed"
    - Failed to allocate work area
    - when calling `cublasCreate
    - when calling `cusolverDnCreate
    - when calling `cusparseCreate
    - cublasLtCreate ... failed
    - Failure to initialize cublas
    - Failed to get cublas handle
    - Creating MTGP constants failed

- name: allocator-warning
  kind: gpu_oom
  strength: warning
  explains: [no-algorithm, cudnn-unusable]
  unless: [OOM when allocating]
  advice: &smaller >-
    The work does not fit in the GPU's memory. Use a smaller batch, smaller inputs or a card with more memory.
  text:
    - ran out of memory ... The caller indicates
    - algorithm_picker ... out of memory
    - "Garbage collection: deallocate free memory regions"
    - failed with OOM on device
    - Plan failed with an OutOfMemoryError
    - pytorch allocator cache flushes
    - Can't reduce memory use below
    - Profiling failure ... exceeds the memory limit

- name: pinned-memory
  kind: host_oom
  strength: warning
  tells: driver
  advice: >-
    Page-locked RAM ran out, or the GPU was too full to map it. Use a smaller batch, and keep less data in memory.
    If the request was small, lower the memory fraction.
  text:
    - could not allocate pinned host memory
    - failed to alloc ... bytes on host
    - Failed to allocate ... of pinned host memory

- name: pool-cannot-grow
  kind: gpu_oom
  strength: warning
  tells: driver
  advice: *smaller
  unless: ["Error: ", "Exception: ", OOM when allocating]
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

- name: weights-refused
  kind: gpu_oom
  strength: fatal
  tells: fixed-size
  advice: &smaller-weights >-
    The model's weights do not fit in the GPU's memory, whatever the batch. Use a card with more memory, a smaller
    model, or weights in half precision or quantised.
  text: [Make sure you have enough GPU RAM, trying to offload the whole model to the disk]

- name: weights-not-moved
  kind: gpu_oom
  strength: fatal
  tells: fixed-size
  advice: *smaller-weights
  text: [CUDA out of memory, HIP out of memory]
  # The lines of PyTorch's Module.to and Module.cuda, and of Accelerate's loader.
  raised_by: ["return t.to(", "self._apply(lambda t: t.cuda(", "new_value = value.to(device)"]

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
    - enforce allocating <= available failed
    - DeviceMemoryAllocator fail to allocate memory
    - CNMEM_STATUS_OUT_OF_MEMORY
    - NVML_SUCCESS == r INTERNAL ASSERT FAILED
    - NVML_SUCCESS == ... nvmlDeviceGetHandleByPciBusId
    - RMM failure ... pool size exceeded
    - thrust::system::detail::bad_alloc
    - Memory Object Allocation Failure
    - bytes for new constant
    - MTLBuffer for size
    - Not enough memory, use lower resolution
    - that can be stored in KV cache
    - DmlExecutionProvider ... Not enough memory resources
    - "Command buffer execution failed: Insufficient Memory"
    - failed to cudaMalloc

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
    - Could not allocate ndarray
    - PI_ERROR_OUT_OF_RESOURCES
    - "RuntimeError: ... 显存不足"
    - "!handles_.at(i) INTERNAL ASSERT FAILED"
    - Sum Total of in-use chunks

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
    - Unable to launch convolution with type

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
    - CUDNN_STATUS_MAPPING_ERROR
    - Check failed ... GetRnnAlgorithms
    - No dnn in the executor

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
    - Check failed ... GetBlasGemmAlgorithms

- name: cudnn-unusable
  kind: environment
  strength: symptom
  advice: cuDNN or MIOpen is missing or does not suit this framework. Install the version that the framework was built with.
  text:
    - DNN library is not found
    - GET was unable to find an engine
    - No execution plans support the graph
    - "RuntimeError: miopenStatusUnknownError"

- name: old-cublas
  kind: environment
  strength: symptom
  advice: >-
    This most often means a CUDA that is older than the card. Install a newer build of the framework. A full GPU
    or an index out of range can print the same.
  text:
    - "cublas runtime error : the GPU program failed to execute"
    - "CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling"

- name: no-session
  kind: gpu_busy
  if_alone: gpu_init
  strength: symptom
  advice: TensorFlow could not open the GPU, usually because it is full. Wait, or use another card.
  text: ["InternalError: Failed to create session"]
