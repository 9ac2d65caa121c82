# Lines that only say that something failed, then plain facts. Being last, they hide no error on their line.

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

- name: loader-worker-died
  kind: host_oom
  strength: echo
  tells: maybe-workers
  advice: >-
    A loader worker died and gave no reason. Either RAM or shared memory ran out, or the dataset's code crashed.
    Run it with `num_workers=0`, which needs the least memory and shows any error.
  text: ["DataLoader worker (pid ... exited unexpectedly"]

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
  regex: '(totalMemory: .* freeMemory|^Free memory): [\d.]+[MG]iB$'
