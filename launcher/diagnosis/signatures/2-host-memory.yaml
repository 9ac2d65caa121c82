# The machine's own memory.

- name: nccl-shared-memory
  kind: host_oom
  strength: cause
  tells: fixed-size
  advice: >-
    NCCL needs more shared memory than /dev/shm has, whatever the batch. Enlarge it (in Docker, `--shm-size=1g`),
    or set NCCL_SHM_DISABLE=1.
  unless: [Too many open files, Permission denied]
  text:
    - NCCL WARN Call to posix_fallocate failed
    - Error while creating shared memory segment
    - failed to extend /dev/shm/nccl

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
    - Couldn't open shared file mapping ... 1455
    - "failed (exitcode: -7)"
    - Bus error (core dumped)
    - Unexpected bus error encountered
    - terminated with signal SIGBUS
    - Signal 7 (SIGBUS) received
    - No space left on device ... /psm_
    - Couldn't map view of shared file
    - ObjectStoreFullError
    - exits with return code = -7

- name: host-memory
  kind: host_oom
  strength: fatal
  advice: &less-ram >-
    The machine's RAM ran out. Use a smaller batch or fewer loader workers, and keep less data in memory.
  unless: [The caller indicates, static TLS, DmlExecutionProvider]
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
    - killed due to memory pressure
    - "RESOURCE_EXHAUSTED: Out of memory allocating"
    - device:CPU:0}} failed to allocate memory
    - posix_memalign ... 12 vs 0
    - failed to map segment from shared object
    - "tcmalloc: large alloc ... (nil)"
    - Cannot recover from MemoryErrors
    - DLL load failed ... 分頁檔太小
    - DLL load failed ... arquivo de paginação
    - DLL load failed ... file di paging

- name: pinning-failed
  kind: host_oom
  strength: fatal
  tells: fixed-size
  advice: &unpin The system allows too little page-locked memory, as WSL does. Turn `pin_memory` off in the loader.
  text: ["error: out of memory"]
  raised_by: [.pin_memory(]

- name: pinned-memory-refused
  kind: host_oom
  strength: fatal
  tells: fixed-size
  advice: *unpin
  text: [out of memory at ... HostAllocator, cudaHostAlloc ... out of memory, cudaMallocHost ... out of memory]

- name: oom-killer
  kind: host_oom
  strength: cause
  advice: The job was killed for using too much RAM. Ask for more (Slurm's `--mem`), or use fewer loader workers.
  unless: ['OOMKilled": false', "OOMKilled: false"]
  text:
    - Detected ... oom-kill event
    - Detected ... oom_kill event
    - Exceeded job memory limit
    - Exceeded step memory limit
    - exceeded memory limit ... being killed
    - "srun: error: ... Out Of Memory"
    - "Out of memory: Kill"
    - Memory cgroup out of memory
    - TERM_MEMLIMIT
    - "job killed: mem ... exceeded limit"
    - crashed after using all available RAM
    - tried to allocate more memory than is available
    - exceeded virtual memory limit
    - killed by YARN for exceeding memory limits
    - ran out-of-memory and exited
    - OOMKilled
