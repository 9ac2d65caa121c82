"""The private names of PyTorch that are used. The spill and `offload` work without any of them."""

# Keeps the compiler out of our hooks, and lets them see a model's passes without its noticing.
COMPILER = ("torch._dynamo.eval_frame:skip_code", "torch:_C._dynamo.eval_frame.set_eval_frame")
PASSES = ("torch.nn:Module._compiled_call_impl", "torch.nn:Module._call_impl")
# Whether a tensor was changed in place.
VERSION = ("torch:Tensor._version",)
FRACTION = ("torch.cuda:_lazy_call",)
RECORDING = ("torch.utils._python_dispatch:TorchDispatchMode", "torch._ops:OpOverload._schema")
# Whether reading what a node has saved would run a hook.
SAVED = ("torch:_C._functions.DivBackward0._raw_saved_other",)
