# The ladder that is used when there is no other. It never changes the input size.
ladder:
  # cuDNN and cuBLAS need memory outside the framework's pool, so these leave them more.
  - {env: {TF_FORCE_GPU_ALLOW_GROWTH: "true"}, when: [gpu_init]}
  - memory_fraction: 0.8
  - memory_fraction: 0.65
  - memory_fraction: 0.5
  # The same batch and the same model in less memory. Each is passed over where it cannot apply.
  - jax_pool: 0.95
  - inference_slices: true
  - offload: true
  - expandable_segments: true
  - recompute: true
  # The host's memory as well. If that proves too slow for `finish_within`, the ladder goes on.
  - unified_memory: 3
  - {micro_batches: double, repeat: true}
  # Each of a loader's workers takes the machine's own memory.
  - {loader_workers: halve, repeat: true}
  # Only then another experiment.
  - {batch_size: halve, repeat: true}
