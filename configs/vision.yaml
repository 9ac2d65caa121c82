# The default ladder, then smaller images. A smaller input changes the experiment.
ladder:
  - {env: {TF_FORCE_GPU_ALLOW_GROWTH: "true"}, when: [gpu_init]}
  - memory_fraction: 0.8
  - memory_fraction: 0.65
  - memory_fraction: 0.5
  - jax_pool: 0.95
  - inference_slices: true
  - offload: true
  - expandable_segments: true
  - recompute: true
  - unified_memory: 3
  - {micro_batches: double, repeat: true}
  - {batch_size: halve, repeat: true}
  - input_scale: 0.75
  - input_scale: 0.5
