# SLEAP 1.3: sleap-train JOB LABELS. The input_scale and max_stride rungs change the experiment.
# JOB is a JSON file, a model's folder or a packaged profile. SLEAP ignores --batch_size.
knobs:
  batch_size:
    - {file: "*.json", key: optimization.batch_size, optional: true}
    - {file: "*/training_config.json", key: optimization.batch_size, optional: true}
    - {file: "sleap/training_profiles/*.json", key: optimization.batch_size, optional: true}
  input_scale:
    - {file: "*.json", key: data.preprocessing.input_scaling, optional: true}
    - {file: "*/training_config.json", key: data.preprocessing.input_scaling, optional: true}
    - {file: "sleap/training_profiles/*.json", key: data.preprocessing.input_scaling, optional: true}
  max_stride:
    - {file: "*.json", key: model.backbone.unet.max_stride, min: 16, optional: true}
    - {file: "*/training_config.json", key: model.backbone.unet.max_stride, min: 16, optional: true}
    - {file: "sleap/training_profiles/*.json", key: model.backbone.unet.max_stride, min: 16, optional: true}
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
  - input_scale: 0.75
  - input_scale: 0.5
  - {max_stride: halve, repeat: true}
