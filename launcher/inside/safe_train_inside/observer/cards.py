"""Which cards this process sees, and which it has opened. Asking never loads or starts CUDA."""

import os
import sys

from .. import events
from ..imports import before_import
from ..protocol import Cards

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_FRAMEWORKS = ("torch", "tensorflow", "jax")

_frameworks: "List[str]" = []
_sent: "Dict[str, Any]" = {}
_driver: "List[Any]" = []
_started = os.getpid()


def install(visible: "Any") -> None:
    """`visible` is the variable as the launcher set it."""
    _sent.update(visible=visible, order=os.environ.get("CUDA_DEVICE_ORDER"), frameworks=[], seen=[], used=[])
    for name in _FRAMEWORKS:
        before_import([name], lambda name=name: _importing(name))  # type: ignore[misc]


def _importing(name: str) -> None:
    _frameworks.append(name)
    report(False)


def report(trains: bool) -> None:
    """Sends what has changed. A fork that does not train is a loader's worker, and must keep off CUDA."""
    if not _sent or not (trains or os.getpid() == _started):
        return
    with events.tolerated("safe-train could not see which cards the job uses"):
        facts = {**_sent, **_ask_cuda(), "frameworks": list(_frameworks)}
        facts.update(visible=os.environ.get(_VISIBLE), order=os.environ.get("CUDA_DEVICE_ORDER"))
        if facts != _sent:
            _sent.update(facts)
            events.send(Cards(**facts))


def _ask_cuda() -> "Dict[str, List[str]]":
    ctypes = sys.modules.get("ctypes")  # every framework has imported it
    if not hasattr(ctypes, "cdll") or ctypes is None or not hasattr(os, "RTLD_NOLOAD"):
        return {}
    try:
        _driver[:] = _driver or [ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)]
    except OSError:
        return {}
    cuda, count, device, active = _driver[0], ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    # Only the second version tells one MIG instance from another.
    get_uuid = getattr(cuda, "cuDeviceGetUuid_v2", None) or getattr(cuda, "cuDeviceGetUuid", None)
    if get_uuid is None or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return {}
    seen, used = [], []
    for index in range(count.value):
        uuid = ctypes.create_string_buffer(16)
        if cuda.cuDeviceGet(ctypes.byref(device), index) or get_uuid(uuid, device):
            return {}
        seen.append(uuid.raw.hex())
        failed = cuda.cuDevicePrimaryCtxGetState(device, ctypes.byref(ctypes.c_uint()), ctypes.byref(active))
        if (active.value and not failed) or seen[-1] in _sent["used"]:
            used.append(seen[-1])
    return {"seen": seen, "used": used}
