"""What a user can reach changes only on purpose. To refresh: python -m tests.test_public_surface"""

import inspect
import pkgutil
from importlib import import_module
from pathlib import Path

import eventstore
from eventstore._app.enqueuer import Enqueuer
from eventstore.testing._expectations import EventExpectation, JobExpectation

LIST = Path(__file__).with_name("public_surface.txt")
RETURNED = (Enqueuer, EventExpectation, JobExpectation)
MADE_BY_THE_LIBRARY = (*RETURNED, eventstore.Context, eventstore.Job, eventstore.Store)


def modules(package):
    yield package
    for child in pkgutil.iter_modules(getattr(package, "__path__", ())):
        # Django sets the names in its app, which cannot be imported without a project.
        if not child.name.startswith("_") and child.name != "django":
            yield from modules(import_module(f"{package.__name__}.{child.name}"))


def parameters(function):
    if not inspect.isfunction(function := getattr(function, "__func__", function)):
        return ""
    signature = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in signature.parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("Ellipsis", "...")


def members(cls):
    """Each is listed under the first public class that has it."""
    for owner in cls.__mro__:
        if owner is not cls and (owner.__name__ in eventstore.__all__ or not is_ours(owner)):
            return
        for name in {*vars(owner), *inspect.get_annotations(owner)}:
            if not name.startswith("_") or (name == "__init__" and cls not in MADE_BY_THE_LIBRARY):
                yield f"{name}{parameters(inspect.getattr_static(cls, name, None))}"


def is_ours(cls):
    return cls.__module__.startswith("eventstore.")


def surface():
    things = {cls.__name__: cls for cls in RETURNED}
    lines = set()
    for module in modules(eventstore):
        lines.add(module.__name__)
        things |= {f"{module.__name__}.{n}": getattr(module, n) for n in getattr(module, "__all__", ())}
    for name, thing in things.items():
        lines.add(name + parameters(thing))
        if inspect.isclass(thing):
            lines.update(f"{name}.{member}" for member in members(thing))
    return sorted(lines)


def test_the_public_surface_is_the_listed_one():
    assert surface() == LIST.read_text().splitlines()


if __name__ == "__main__":
    LIST.write_text("\n".join(surface()) + "\n")
