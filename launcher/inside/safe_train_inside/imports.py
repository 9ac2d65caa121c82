"""Runs a hook as the job imports a module. Nothing is imported on the job's behalf."""

import sys
from typing import Any, Callable, Dict, List, Sequence, Set, Tuple

from . import events

_before: List[Tuple[Sequence[str], Callable[[], None]]] = []
_after: Dict[str, List[Tuple[bool, Callable[[Any], None]]]] = {}
_running: Set[str] = set()


def before_import(names: Sequence[str], hook: Callable[[], None]) -> None:
    """Once, for the first of them."""
    if any(name in sys.modules for name in names):
        hook()
    else:
        _before.append((names, hook))
        for name in names:
            _watch(name)


def after_import(name: str, hook: Callable[[Any], None], last: bool = False) -> None:
    """A hook that raises costs a warning, never the job. A `last` one's patches lie outside the others'."""
    if name in sys.modules and name not in _running:
        _run(hook, sys.modules[name])
    else:
        _watch(name).append((last, hook))


def _watch(name: str) -> List[Tuple[bool, Callable[[Any], None]]]:
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    return _after.setdefault(name, [])


def _run(hook: Callable[[Any], None], module: Any) -> None:
    name = f"{module.__name__} {vars(module).get('__version__', '')}".strip()
    with events.tolerated(f"safe-train could not hook into {name}"):
        hook(module)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _after or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = hasattr(finder, "find_spec") and finder.find_spec(name, path, target)
            if spec:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = self._loader
        _running.add(name)
        try:
            for entry in [entry for entry in _before if name in entry[0]]:
                _before.remove(entry)
                entry[1]()
            self._loader.exec_module(module)
        finally:
            _running.discard(name)
        for _, hook in sorted(_after[name], key=lambda each: each[0]):
            _run(hook, sys.modules.get(name, module))


_FINDER = _Finder()
