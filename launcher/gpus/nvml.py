"""Reads the cards through NVML. Any single reading may be unavailable."""

import platform
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from launcher.gpus.cards import Card, Holder

_PROHIBITED, _EXCLUSIVE = 2, 3
_PASCAL = 6  # the first generation that pages, and only on Linux
_NO_DRIVER = "No NVIDIA driver was found."
_START_ERRORS = {
    9: "The NVIDIA driver is installed but not loaded. A reboot usually loads it.",
    12: _NO_DRIVER,
    18: "The NVIDIA driver was updated and no longer matches its library. Reboot the machine.",
}


class NoDriver(Exception):
    """NVML cannot start. The message says why, and what to do."""


class Nvml:
    def __init__(self) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the deprecated `pynvml` distribution warns on import
            import pynvml

        if not hasattr(pynvml, "nvmlDeviceGetMigDeviceHandleByIndex"):
            raise NoDriver(
                "Another package named pynvml hides NVIDIA's. "
                "Run: pip uninstall pynvml && pip install --force-reinstall nvidia-ml-py"
            )
        self._api = pynvml
        # The second is raised by process queries on older drivers, and is no NVMLError.
        self._errors = (pynvml.NVMLError, getattr(pynvml, "NVMLLibraryMismatchError", pynvml.NVMLError))
        try:
            pynvml.nvmlInit()
        except self._errors as error:
            other = f"The NVIDIA driver does not answer ({error}). See what nvidia-smi says."
            raise NoDriver(_START_ERRORS.get(getattr(error, "value", 0), other)) from None

    def driver_version(self) -> str | None:
        return _text(self._ask(self._api.nvmlSystemGetDriverVersion))

    def cuda_version(self) -> str | None:
        """The newest CUDA that the driver can run."""
        version = self._ask(self._api.nvmlSystemGetCudaDriverVersion)
        return f"{version // 1000}.{version % 1000 // 10}" if version else None

    def cards(self) -> list[Card]:
        return [self._physical(index) for index in range(self._ask(self._api.nvmlDeviceGetCount) or 0)]

    def refresh(self, card: Card) -> Card:
        """A new snapshot of one card, in the same spelling."""
        handle = card.uuid and self._ask(self._api.nvmlDeviceGetHandleByUUID, card.uuid.encode())
        if not handle and not card.uuid and card.id.isdigit():
            handle = self._ask(self._api.nvmlDeviceGetHandleByIndex, int(card.id))
        return self._read(card.id, handle) if handle else Card(card.id, card.uuid, card.name, card.total)

    def _physical(self, index: int) -> Card:
        api = self._api
        try:
            handle = api.nvmlDeviceGetHandleByIndex(index)
        except self._errors as error:
            return Card(str(index), fault=str(error))
        card = self._read(str(index), handle)
        if not (self._ask(api.nvmlDeviceGetMigMode, handle) or [0])[0]:
            return card
        slots = range(self._ask(api.nvmlDeviceGetMaxMigDeviceCount, handle) or 0)
        handles = [self._ask(api.nvmlDeviceGetMigDeviceHandleByIndex, handle, slot) for slot in slots]
        instances = [self._read("", each) for each in handles if each]
        named = tuple(replace(each, id=each.uuid) for each in instances if each.uuid)
        return replace(card, instances=named, fault=None if named else "MIG is on, with no instance")

    def _read(self, spelling: str, handle: Any) -> Card:
        api = self._api
        memory = fault = None
        try:
            memory = api.nvmlDeviceGetMemoryInfo(handle)
        except self._errors as error:
            if getattr(error, "value", None) == api.NVML_ERROR_GPU_IS_LOST:
                fault = str(error)
        mode = self._ask(api.nvmlDeviceGetComputeMode, handle)
        rates = self._ask(api.nvmlDeviceGetUtilizationRates, handle)
        processes = self._ask(api.nvmlDeviceGetComputeRunningProcesses, handle)
        generation, _ = self._ask(api.nvmlDeviceGetCudaComputeCapability, handle) or (_PASCAL, 0)
        is_linux = platform.system() == "Linux" and "microsoft" not in platform.release().lower()
        return Card(
            id=spelling,
            uuid=_text(self._ask(api.nvmlDeviceGetUUID, handle)),
            name=_text(self._ask(api.nvmlDeviceGetName, handle)),
            total=memory.total if memory else None,
            free=memory.free if memory else None,
            load=rates.gpu if rates else None,
            holders=None if processes is None else tuple(Holder(p.pid, p.usedGpuMemory) for p in processes),
            fault="compute is prohibited" if mode == _PROHIBITED else fault,
            exclusive=mode == _EXCLUSIVE,
            pages=is_linux and generation >= _PASCAL,
        )

    def _ask(self, query: Callable[..., Any], *args: object) -> Any:
        # Some WSL drivers return names that are not UTF-8.
        with suppress(*self._errors, UnicodeDecodeError):
            return query(*args)
        return None


def _text(reading: str | bytes | None) -> str | None:
    return reading.decode(errors="replace") if isinstance(reading, bytes) else reading
