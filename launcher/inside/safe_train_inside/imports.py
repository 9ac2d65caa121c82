"""Runs a hook right after the job imports a module. Nothing is imported on the job's behalf."""

import sys
from types import ModuleType
from typing import Any, Callable, Dict, List

from . import notes

Hook = Callable[[Any], None]


def after_import(name: str, hook: Hook) -> None:
    """A hook that raises costs a warning, never the job."""
    if name in sys.modules:
        _run(hook, sys.modules[name])
        return
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    _FINDER.hooks.setdefault(name, []).append(hook)


def _run(hook: Hook, module: ModuleType) -> None:
    try:
        hook(module)
    except Exception as error:
        text = f"A setting could not be applied to {module.__name__}: {error!r}"
        notes.say(f"warning: {text}")
        notes.note("trouble", say=text)


class _Finder:
    def __init__(self) -> None:
        self.hooks: Dict[str, List[Hook]] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.hooks:
            return None
        for finder in sys.meta_path:
            spec = (
                finder is not self and hasattr(finder, "find_spec") and finder.find_spec(name, path, target)
            )
            if spec:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader, self.hooks[name])  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, loader: Any, hooks: List[Hook]) -> None:
        self._loader = loader
        self._hooks = hooks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for hook in self._hooks:
            _run(hook, sys.modules.get(module.__spec__.name, module))


_FINDER = _Finder()
