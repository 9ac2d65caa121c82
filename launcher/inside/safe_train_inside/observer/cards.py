"""Which cards this process sees, and which it has opened. Asking never loads or starts CUDA."""

import os
import sys
from typing import Any, Dict, List

from .. import events
from ..imports import before_import
from ..protocol import Cards

_FRAMEWORKS = ("torch", "tensorflow", "jax")


class _Cards:
    def __init__(self) -> None:
        self._frameworks: List[str] = []
        self._sent: Dict[str, Any] = {}  # empty unless it has been installed
        self._started = os.getpid()

    def install(self, visible: Any) -> None:
        """`visible` is the variable as the launcher set it."""
        self._sent = {**_variables(), "visible": visible, "frameworks": [], "seen": [], "used": []}
        for name in _FRAMEWORKS:
            before_import([name], lambda name=name: self._importing(name))  # type: ignore[misc]

    def _importing(self, name: str) -> None:
        self._frameworks.append(name)
        self.report(False)

    def report(self, trains: bool) -> None:
        """Sends what has changed. A fork that does not train is a loader's worker, and must keep off CUDA."""
        if not self._sent or not (trains or os.getpid() == self._started):
            return
        with events.tolerated("safe-train could not see which cards the job uses"):
            facts = {**self._sent, **_ask_cuda(self._sent["used"]), **_variables()}
            facts["frameworks"] = list(self._frameworks)
            if facts != self._sent:
                self._sent = facts
                events.send(Cards(**facts))


def _variables() -> Dict[str, Any]:
    return {"visible": os.environ.get("CUDA_VISIBLE_DEVICES"), "order": os.environ.get("CUDA_DEVICE_ORDER")}


def _ask_cuda(used_before: List[str]) -> Dict[str, List[str]]:
    ctypes = sys.modules.get("ctypes")  # every framework has imported it
    if not hasattr(ctypes, "cdll") or ctypes is None or not hasattr(os, "RTLD_NOLOAD"):
        return {}
    try:
        cuda = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return {}
    count, device, active = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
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
        if (active.value and not failed) or seen[-1] in used_before:
            used.append(seen[-1])
    return {"seen": seen, "used": used}


_cards = _Cards()
install, report = _cards.install, _cards.report
