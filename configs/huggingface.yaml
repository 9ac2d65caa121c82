# A script that takes Transformers' TrainingArguments as flags. The starts are Transformers' defaults.
knobs:
  batch_size:
    - {flag: --per_device_train_batch_size, start: 8}
    - {flag: --per_device_eval_batch_size, start: 8}
  # It rises as the batch falls, so that each update sees as many examples as before.
  accumulation: {flag: --gradient_accumulation_steps, start: 1}
ladder:
  - {batch_size: halve, repeat: true}
  # The same results, with more computing and less memory.
  - args: [--gradient_checkpointing, "true"]
