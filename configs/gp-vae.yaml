# GP-VAE: python train.py [FLAGS]
knobs:
  # Validation takes the flag as a number of chunks, so at 1 it loads the whole set at once.
  batch_size: {flag: --batch_size, start: 64, min: 2}
ladder:
  - {env: {TF_FORCE_GPU_ALLOW_GROWTH: "true"}, when: [gpu_init]}
  - memory_fraction: 0.8
  - memory_fraction: 0.65
  - memory_fraction: 0.5
  - inference_slices: true
  - recompute: true
  - unified_memory: 3
  - {micro_batches: double, repeat: true}
  - {batch_size: halve, repeat: true}
