"""Acts on a library once the application has imported it, and costs nothing if it never does."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from importlib.abc import Loader

Action = Callable[[ModuleType], object]


def after_import(name: str, action: Action) -> None:
    if name in sys.modules:
        action(import_module(name))
    else:
        sys.meta_path.insert(0, _Watcher(name, action))


class _Watcher:
    def __init__(self, name: str, action: Action) -> None:
        self._name = name
        self._action = action

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == self._name:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                if (spec := finder.find_spec(name, path, target)) and spec.loader:
                    spec.loader = cast("Loader", _ThenAct(spec, spec.loader, self._action))
                    return spec
        return None


class _ThenAct:
    def __init__(self, spec: ModuleSpec, loader: Loader, action: Action) -> None:
        self._spec = spec
        self._loader = loader
        self._action = action

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._action(module)
