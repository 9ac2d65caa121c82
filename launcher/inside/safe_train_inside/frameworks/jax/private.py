"""The private names of JAX that its adapter needs."""

BACKENDS = ("jax._src.xla_bridge:backends",)
