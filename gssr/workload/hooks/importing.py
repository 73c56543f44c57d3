"""Acting on a module once the script has imported it. gssr imports no framework itself."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Action = Callable[[Any, str], None]


def after_import(actions: dict[str, Action]) -> None:
    for name in actions.keys() & sys.modules.keys():
        actions.pop(name)(sys.modules[name], name)
    if actions:
        sys.meta_path.insert(0, _Finder(actions))


class _Finder:
    def __init__(self, actions: dict[str, Action]) -> None:
        self._actions = actions
        self._searching: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        # Another finder of this kind would ask this one again.
        if name not in self._actions or name in self._searching:
            return None
        self._searching.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._searching.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, name, self._actions)
        return spec


class _Loader:
    def __init__(self, loader: Any, name: str, actions: dict[str, Action]) -> None:
        self._loader, self._name, self._actions = loader, name, actions

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if action := self._actions.pop(self._name, None):
            action(module, self._name)
