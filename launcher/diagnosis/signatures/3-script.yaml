# The script's own errors, often in the GPU's words.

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
    - Assertion `srcIndex
    - Assertion `t >= 0
    - Assertion `cur_target
    - Assertion `index
    - Assertion `idx_dim
    - Assertion `input_val
    - device-side assertion ... failed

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
    - failed to enqueue async memcpy ... CUDA_ERROR_NOT_INITIALIZED
    - cudaErrorInitializationError
    - CUDA error(3), initialization error

- name: impossible-size
  kind: other
  strength: cause
  advice: &wrong-size >-
    No memory is that large, so no batch can help. Look for a wrong shape or an uninitialised size. If a compiled
    extension asked for it, build that again with the CUDA version of the framework.
  text: [Tried to allocate more than 1EB memory, Storage size calculation overflowed, array is too big]

- name: impossible-gpu-size
  kind: other
  strength: cause
  advice: *wrong-size
  text: [out of memory. Tried to allocate]
  regex: 'allocate (\d{6,}\.\d+ G|[\d.]+ [PE])iB'

- name: empty-or-huge-tensor
  kind: other
  strength: fatal
  advice: A GPU kernel got an empty tensor, or one with over two billion elements. Check the shapes at this step.
  text:
    - "Check failed: work_element_count > 0"
    - "launch failure : input shape ([0,"
    - "launch failure : input shape([0,"
    - "launch failed : m=0,"
    - "launch failed : a.shape=(0,"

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

- name: index-limit
  kind: gpu_oom
  strength: fatal
  tells: maybe-size
  advice: >-
    A tensor has more elements than a GPU kernel can count, however much memory is free. Use a smaller batch or
    smaller inputs.
  text:
    - Expected canUse32BitIndexMath
    - must fit into 32-bit index math
    - only supports ... tensors with less than INT_MAX elements

- name: launch-limit
  kind: gpu_oom
  strength: fatal
  tells: maybe-size
  advice: >-
    A GPU kernel refused its sizes. Either the batch is too large for that kernel, or a tensor is empty or has a
    wrong shape. If a smaller batch fails too, check the shapes at this step.
  text: [invalid configuration argument, cudaErrorInvalidConfiguration]

- name: cudnn-limit
  kind: gpu_oom
  strength: symptom
  tells: maybe-size
  advice: >-
    cuDNN refused a tensor. Either the batch is too large for it, or the tensor is not contiguous. If a smaller
    batch fails too, call `.contiguous()` on the input of this step.
  unless: [Plan failed, Warning]
  text: ["cuDNN error: CUDNN_STATUS_NOT_SUPPORTED"]

- name: bad-gpu-call
  kind: other
  strength: symptom
  advice: A GPU library refused its arguments. Check the shapes, types and device numbers at this call. A very large batch can do this too.
  explains: [cudnn-failed, cublas-failed, no-algorithm, cuda-unknown-error]
  unless: [could not destroy, Plan failed, Warning, CtxRetain, CtxCreate, cudaGetDeviceCount]
  text:
    - CUDNN_STATUS_BAD_PARAM
    - CUBLAS_STATUS_INVALID_VALUE
    - CUBLAS_STATUS_NOT_SUPPORTED when calling
    - CUFFT_INVALID_SIZE
    - invalid device ordinal
    - Duplicate GPU detected
    - CUDNN_STATUS_NOT_SUPPORTED
    - On entry to ... had an illegal value
    - invalid resource handle
    - CUSOLVER_STATUS_INVALID_VALUE

- name: shared-memory-refused
  kind: other
  strength: cause
  advice: The job may not create shared memory. Check the permissions of /dev/shm.
  text: [shm_open failed ... Permission denied]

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

- name: thread-limit
  kind: other
  strength: fatal
  advice: The limit on processes and threads (`ulimit -u`) was reached. Raise it, or set OMP_NUM_THREADS lower.
  text:
    - can't start new thread
    - Thread creation failed
    - pthread_create() failed
    - "what(): Resource temporarily unavailable"

- name: slurm-ended
  kind: other
  strength: cause
  advice: Slurm ended the job. Ask for more time, or resume from a checkpoint.
  text: [DUE TO TIME LIMIT, DUE TO PREEMPTION, DUE TO JOB REQUEUE]
