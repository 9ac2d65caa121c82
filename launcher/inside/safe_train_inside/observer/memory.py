"""How much memory the job holds between two steps, by which a leak shows."""

import sys


def held() -> int:
    """On its card if it uses one, and else the most that it has held on the host. 0 if unknown."""
    torch, tf = sys.modules.get("torch"), sys.modules.get("tensorflow")
    try:
        if torch and torch.cuda.is_initialized():
            return int(torch.cuda.memory_allocated())
        if tf and tf.executing_eagerly() and tf.config.list_logical_devices("GPU"):
            return int(tf.config.experimental.get_memory_info("GPU:0")["current"])
        if sys.platform != "win32":
            import resource

            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
                1 if sys.platform == "darwin" else 1024
            )
    except Exception:  # an older framework
        pass
    return 0
