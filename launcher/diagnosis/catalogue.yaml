- name: cudnn-version
  kind: environment
  strength: cause
  advice: Install the cuDNN version that the framework was built with.
  text: [Loaded runtime CuDNN library]
- name: host-memory
  kind: host_oom
  strength: fatal
  advice: Use a smaller batch or fewer loader workers.
  text: [by allocator cpu, "MemoryError: Unable to allocate", DefaultCPUAllocator]
- name: tensorflow-oom
  kind: gpu_oom
  strength: fatal
  advice: Use a smaller batch or smaller inputs.
  text: [OOM when allocating tensor, Current allocation summary follows, CUDA out of memory, Dst tensor is not initialized]
- name: cudnn-handle
  kind: gpu_init
  strength: fatal
  advice: Turn on memory growth or lower the memory fraction.
  text: [Could not create cudnn handle, Failed to get convolution algorithm, cudnn PoolForward launch failed, DNN library initialization failed]
- name: context-oom
  kind: gpu_busy
  strength: fatal
  advice: Wait for the card or use another.
  text: ["failed. Status: out of memory"]
- name: ecc
  kind: gpu_fault
  strength: cause
  advice: Use another card.
  text: [uncorrectable ECC error, unspecified launch failure]
