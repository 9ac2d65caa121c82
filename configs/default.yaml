# The ladder that is used when there is no other. It never changes the input size.
ladder:
  # cuDNN and cuBLAS need memory outside the framework's pool, so these leave them more.
  - {env: {TF_FORCE_GPU_ALLOW_GROWTH: "true"}, when: [gpu_init]}
  - memory_fraction: 0.8
  - memory_fraction: 0.65
  - memory_fraction: 0.5
  # Keras only: the same batch and the same update, computed a slice at a time.
  - {micro_batches: double, repeat: true}
  - {batch_size: halve, repeat: true}
