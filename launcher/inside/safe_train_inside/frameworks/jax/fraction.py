"""Caps the share of each card that JAX may take."""

import functools
import os
from typing import Any

from ... import events
from ...patching import patch
from ...protocol import Fraction, JobConfig
from ..fraction import Cap, install_cap

_VARIABLES = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")
_DEFAULT = 0.75


def install(job_config: JobConfig) -> None:
    install_cap(job_config, {"jaxlib": _cap_jax, "jax._src.xla_bridge": _cap_jax_backends})


def asked_share() -> float:
    return float(os.environ.get(_VARIABLES[0]) or os.environ.get(_VARIABLES[1]) or _DEFAULT)


def set_share(share: float) -> None:
    # JAX refuses both variables at once, and every version reads the second.
    os.environ.pop(_VARIABLES[0], None)
    os.environ[_VARIABLES[1]] = str(share)


def _cap_jax(cap: Cap, _: Any = None) -> None:
    set_share(cap.over(asked_share()))


def _cap_jax_backends(cap: Cap, module: Any) -> None:
    """A script may set its own variable after it imports JAX, up to its first computation."""
    backends = module.backends

    @functools.wraps(backends)
    def capped_backends() -> Any:
        _cap_jax(cap)
        return backends()

    patch(module, "backends", lambda _: capped_backends, "fraction")
    events.send(Fraction(framework="JAX"))
