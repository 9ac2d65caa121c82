# SLEAP on PyTorch: sleap-nn train CONFIG.yaml [KEY=VALUE...]. The last two rungs change the experiment.
# An override on the command line beats the file, so both are changed.
knobs:
  batch_size:
    - {arg: trainer_config.train_data_loader.batch_size, optional: true}
    - {file: "*.y*ml", key: trainer_config.train_data_loader.batch_size, optional: true}
    - {arg: trainer_config.val_data_loader.batch_size, optional: true}
    - {file: "*.y*ml", key: trainer_config.val_data_loader.batch_size, optional: true}
  input_scale:
    - {arg: data_config.preprocessing.scale, optional: true}
    - {file: "*.y*ml", key: data_config.preprocessing.scale, optional: true}
ladder:
  - inference_slices: true
  - offload: true
  - expandable_segments: true
  - recompute: true
  - unified_memory: 3
  - {micro_batches: double, repeat: true}
  - {batch_size: halve, repeat: true}
  - input_scale: 0.75
  - input_scale: 0.5
