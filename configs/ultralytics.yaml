# Ultralytics: yolo train KEY=VALUE... The last three rungs change the experiment.
# It accumulates gradients up to `nbs` by itself. The starts are its defaults.
# A batch of -1 or below 1 lets it choose. That is replaced by a number, as if it had been the default.
knobs:
  batch_size: {arg: batch, start: 16}
  input_scale: {arg: imgsz, start: 640, multiple_of: 32}
ladder:
  - inference_slices: true
  - offload: true
  - expandable_segments: true
  - recompute: true
  - unified_memory: 3
  - {batch_size: halve, repeat: true}
  - input_scale: 0.75
  - input_scale: 0.5
