# A script that trains with Transformers' Trainer.
# Its batch may be a flag, a key of a JSON file or an argument in the source, so safe-train finds it by
# itself, with the evaluation batch and the gradient accumulation that rises as the batch falls.
ladder:
  - inference_slices: true
  - offload: true
  - expandable_segments: true
  - recompute: true
  - unified_memory: 3
  - {micro_batches: double, repeat: true}
  - {batch_size: halve, repeat: true}
  # For a model that `recompute` declines. It needs a script that takes TrainingArguments as flags.
  - args: [--gradient_checkpointing, "true"]
