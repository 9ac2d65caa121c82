# OpenSeq2Seq: python run.py --config_file=CONFIG.py --mode=train
knobs:
  # From the strongest to the weakest, then the batch for evaluation.
  batch_size:
    - {file: "*.py", key: train_params.batch_size_per_gpu, optional: true}
    - {flag: --batch_size_per_gpu, optional: true}
    - {file: "*.py", key: [base_params.batch_size_per_gpu, eval_params.batch_size_per_gpu], optional: true}
# It refuses a log folder that is not empty. With both flags it keeps the folder, and goes on from the
# last checkpoint there, or from the start if there is none.
retry_args: [--continue_learning, --no_dir_check]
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
