"""One adapter for each framework. It is loaded when the job begins to import one of its libraries."""

ADAPTERS = {
    "tensorflow": ("tensorflow",),
    "keras": ("keras", "tf_keras", "tensorflow"),
    "torch": ("torch",),
    "torch.observer": ("torch",),
    "torch.rescue": ("torch",),
    "torch.segments": ("torch",),
    "transformers": ("transformers",),
    "lightning": ("lightning", "pytorch_lightning"),
    "jax": ("jax", "jaxlib"),
}
