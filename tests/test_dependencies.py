"""The private names of other packages that Retinue uses: no others, and these still exist."""

import ast
import functools
import importlib
import inspect
import pkgutil
import re
import sys

import retinue

# pyproject.toml holds each package to the minor version in which these were tested.
UNAVOIDABLE = {
    "AsyncHTTPTransport._pool",
    "replace(_span_tree=)",  # pydantic-evals' context. `ToolCorrectness` sees no call without it.
    "Model._restores_special_tokens",
    "_client",  # of the SDKs. The tests of pings and hidden thinking fail without it.
    "StreamedResponse._get_event_iterator",
    "StreamedResponse._parts_manager",
}


def private(names):
    return {name for name in names if re.match(r"_[A-Za-z]", name)}


def members(tree):
    """The private attributes and methods that some code names."""
    nodes = list(ast.walk(tree))
    functions = ast.FunctionDef, ast.AsyncFunctionDef
    return private(
        [node.attr for node in nodes if isinstance(node, ast.Attribute)]
        + [node.name for node in nodes if isinstance(node, functions)]
    )


def is_foreign(module):
    return module.partition(".")[0] not in {"retinue", *sys.stdlib_module_names}


def is_own(value):
    return str(getattr(value, "__module__", "")).startswith("retinue.")


def name_of(callee):
    return getattr(callee, "id", None) or getattr(callee, "attr", "")


def borrowed(module):
    """Private names that it imports, looks up by a string, passes, or shares with a base class."""
    tree = ast.parse(inspect.getsource(module))
    for node in ast.walk(tree):
        match node:
            case ast.ImportFrom(module=str(source)) if is_foreign(source):
                yield from private([*source.split("."), *(alias.name for alias in node.names)])
            case ast.Import():
                for source in filter(is_foreign, (alias.name for alias in node.names)):
                    yield from private(source.split("."))
            case ast.Call(ast.Name("getattr" | "setattr" | "hasattr"), [_, ast.Constant(name), *_]):
                yield from private([name])
            case ast.Call(keywords=keywords) if not is_own(vars(module).get(name_of(node.func))):
                given = private(keyword.arg or "" for keyword in keywords)
                yield from (f"{name_of(node.func)}({name}=)" for name in given)
            case ast.ClassDef() if inspect.isclass(own := vars(module).get(node.name)):
                for base in own.__mro__:
                    if is_foreign(base.__module__) and members(node):
                        shared = members(node) & members_of(base)
                        yield from (f"{base.__name__}.{name}" for name in shared)


@functools.cache
def members_of(kind):
    try:
        return members(ast.parse(inspect.getsource(kind)))
    except (OSError, TypeError):  # It is written in C, or says that it is from another module.
        code = (each.__code__ for each in vars(kind).values() if inspect.isfunction(each))
        return private([*vars(kind), *(name for each in code for name in each.co_names)])


def test_no_other_private_name_is_used():
    names = [module.name for module in pkgutil.walk_packages(retinue.__path__, "retinue.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    assert {name for module in modules for name in borrowed(module)} == UNAVOIDABLE
