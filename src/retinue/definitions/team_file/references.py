"""Finding the Python object that `module:attribute` names."""

import re
import sys
import traceback
from importlib import import_module
from pathlib import Path

from retinue.core.errors import DefinitionError
from retinue.definitions.suggestions import suggest

_REFERENCE = re.compile(r"(?P<module>.+\.py|\w+(?:\.\w+)*):(?P<attribute>\w+(?:\.\w+)*)")


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def resolve(reference: str, folder: Path) -> object:
    """Imports `package.module:name` or `path/to/file.py:name`, looking in `folder` first."""
    if (parts := _REFERENCE.fullmatch(reference)) is None:
        raise DefinitionError(f"{reference!r} is not of the form module:attribute.")
    module = parts["module"]
    if module.endswith(".py"):
        file = folder / module
        folder, module = file.parent, file.stem
    found = _import(module, folder.resolve())
    origin = getattr(found, "__file__", None)
    if (own := folder / f"{module}.py").exists() and not (origin and own.samefile(origin)):
        raise DefinitionError(f"Another module is already named {module}. Rename {own}.")
    for name in parts["attribute"].split("."):
        if not hasattr(found, name):
            public = [each for each in dir(found) if not each.startswith("_")]
            raise DefinitionError(f"{parts['module']} has no `{name}`. {suggest(name, public)}")
        found = getattr(found, name)
    return found


def _import(module: str, folder: Path) -> object:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        return import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            message = f"There is no module {module} in {folder}, or among the installed packages."
            raise DefinitionError(message) from None
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.name == "<module>"]
        where = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
        raise DefinitionError(
            f"Importing {module} failed{where}. {type(error).__name__}: {error}"
        ) from error
