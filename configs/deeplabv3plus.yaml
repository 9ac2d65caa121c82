# DeepLabV3_Plus-Tensorflow2.0: python train.py. The input_scale rungs change the experiment.
knobs:
  # Its image pooling normalises one value per example, which leaves nothing of a batch of 1.
  batch_size: {python: train.py, name: batch_size, min: 2}
  # The defaults of load_data and random_crop repeat the size, and move with it.
  input_scale: {python: train.py, name: [H, W], multiple_of: 4}
ladder:
  - {env: {TF_FORCE_GPU_ALLOW_GROWTH: "true"}, when: [gpu_init]}
  - memory_fraction: 0.8
  - memory_fraction: 0.65
  - memory_fraction: 0.5
  - inference_slices: true
  - recompute: true
  - unified_memory: 3
  - {micro_batches: double, repeat: true}
  - batch_size: 50%
  - batch_size: 25%
  - batch_size: 4
  # Batch normalisation suffers below 4, so the crop shrinks first.
  - input_scale: 0.75
  - input_scale: 0.5
  - batch_size: 2
