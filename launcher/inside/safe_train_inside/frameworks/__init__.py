"""One adapter for each framework. It is loaded when the job begins to import one of its libraries."""

ADAPTERS = {
    "tensorflow": ("tensorflow",),
    "keras": ("keras", "tf_keras", "tensorflow"),
    "torch": ("torch",),
    "transformers": ("transformers",),
    "lightning": ("lightning", "pytorch_lightning"),
    "jax": ("jax", "jaxlib"),
}
