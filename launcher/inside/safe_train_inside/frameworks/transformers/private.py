"""The private names of Transformers."""

SLICES = ("transformers.trainer:Trainer._prepare_inputs",)
