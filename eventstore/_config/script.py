"""The name by which a worker process imports the script that this process is running."""

import sys
from dataclasses import dataclass
from inspect import currentframe
from pathlib import Path
from typing import Any

from eventstore._config.project import app_name, is_module_name, project_root

_MAIN = ("__main__", "__mp_main__")
# Where `code.interact` and Django's shell put what is typed.
_PROMPTS = ("__console__", "builtins", "django.core.management.commands.shell")
_MOVE_IT = "Move it to a module of the application, and import it from there."


@dataclass(frozen=True)
class Script:
    module: str
    file: Path | None
    is_sure: bool

    def doubt(self) -> str | None:
        """Why a worker may not know it as `module`, and the fix. Ask once the application is imported."""
        if self.file is None:
            return f"is defined in no file that a worker can import. {_MOVE_IT}"
        imported = _imported_as(self.file)
        if self.module in imported or (self.is_sure and not imported):
            return None
        if imported:
            return (
                f'is defined in a script, which the application imports as "{imported[0]}". Run it as '
                f"python -m {imported[0]}."
            )
        if self.file.stem == "__main__" or not self.file.stem.isidentifier():
            return f"is defined in {self.file.name}, which no worker imports. {_MOVE_IT}"
        return (
            "is defined in a script, which a worker could import under several names. Set EVENTSTORE_APP "
            f"to the module that calls EventStore.configure, or use -m, as in python -m {self.module}."
        )


def script_of(cls: type) -> Script | None:
    """None for a class in an imported module. Call it while the class is being defined."""
    if cls.__module__ in _PROMPTS:
        return Script(cls.__module__, None, is_sure=False)
    if cls.__module__ not in _MAIN:
        return None
    names = _globals_of(cls.__module__)
    file, run_as = Path(names.get("__file__") or ""), getattr(names.get("__spec__"), "name", "__main__")
    if not file.is_file() or run_as.startswith("_pyrepl."):
        return Script("__main__", None, is_sure=False)
    file = file.resolve()
    found = [run_as] if "." in run_as else _imported_as(file)[:1] or _possible_names(file, run_as in _MAIN)
    name = found[0] if found else file.stem
    # Workers import no package's __main__, unless it is the application.
    return Script(name, file, len(found) == 1 and (file.stem != "__main__" or name == app_name()))


def _globals_of(module: str) -> dict[str, Any]:
    """Under a profiler, the script's are not those of sys.modules["__main__"]."""
    frame = currentframe()
    while frame and frame.f_globals.get("__name__") != module:
        frame = frame.f_back
    return frame.f_globals if frame else vars(sys.modules[module])


def _imported_as(file: Path) -> list[str]:
    stem = file.parent.name if file.stem == "__init__" else file.stem
    return [
        name
        for name, module in list(sys.modules.items())
        if name not in _MAIN
        and name.rpartition(".")[2] == stem
        and Path(getattr(module, "__file__", None) or "").resolve() == file
    ]


def _possible_names(file: Path, run_by_path: bool) -> list[str]:
    """The likeliest first. A worker imports from its folder, the project's, and the path that it is given."""
    target = file.parent if file.stem == "__init__" else file.with_suffix("")
    names = {root: ".".join(target.relative_to(root).parts) for root in target.parents}
    names = {root: name for root, name in names.items() if is_module_name(name)}
    app, here = app_name(), Path.cwd().resolve()
    if app and app in names.values():
        return [app]
    path = [Path(entry).resolve() for entry in sys.path]
    if run_by_path and file.parent in path and not sys.flags.safe_path:
        path.remove(file.parent)  # Python put it there, and will not for a worker.
    starts = [root for root in (here, project_root().resolve()) if root in names]
    outside = [root for root in names if not (root / "__init__.py").exists()]
    known = [root for root in outside if root in path]
    if app:
        top = app.partition(".")[0]
        known += [
            root for root in (*starts, *names) if (root / top).is_dir() or (root / f"{top}.py").exists()
        ][:1]
    if known:
        return [next(name for root, name in names.items() if root in known)]
    roots = [root for root in starts if root in outside] + outside[:1]
    return [names[here]] if outside[:1] == [here] else list(dict.fromkeys(names[root] for root in roots))
