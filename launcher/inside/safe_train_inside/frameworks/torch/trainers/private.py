"""PyTorch's private names that slices need."""

SLICES = (
    "torch:_C._functions.NllLossBackward0._saved_reduction",
    "torch:_C._functions.NllLossBackward0._saved_total_weight",
    "torch:_C._functions.DivBackward0._saved_other",
    "torch:_C._functions.MeanBackward1._saved_dim",
    "torch:Tensor._backward_hooks",
    "torch:Tensor._post_accumulate_grad_hooks",
)
