# A Rafiki model that is tested locally: python MODEL.py. The deployed worker hides its errors.
knobs:
  # The flag fixes a knob that the tuner would vary. Rafiki's TensorFlow examples go up to 128.
  batch_size: {flag: --batch_size, start: 128}
ladder:
  - {env: {TF_FORCE_GPU_ALLOW_GROWTH: "true"}, when: [gpu_init]}
  - memory_fraction: 0.8
  - memory_fraction: 0.65
  - memory_fraction: 0.5
  - inference_slices: true
  - recompute: true
  - unified_memory: 3
  - {micro_batches: double, repeat: true}
  - {batch_size: halve, wait: 5s, repeat: true}
