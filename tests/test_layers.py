"""Imports run one way, downwards."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest

import fastlogit

# From the top down. A module may import from its own layer's package, or from any lower layer.
LAYERS = [
    "__main__",
    "_demo",
    "__init__",
    "estimators",
    "_warmup _overloads",
    "functional _inference _steps",
    "_solvers _summary _descent _samples _sentinels",
    "_partitions",
    "_objective _dask",
    "_sampling _linalg",
    "_shard _moments",
    "_design",
    "_plan",
    "_inputs _costs _workspace",
    "_threads",
    "_kernels",
    "_kernels.simd",
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names.split()}
ROOT = Path(fastlogit.__file__).parent
SOURCES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in ROOT.rglob("*.py")}


def imported_names(module):
    """The full name of everything that `module` imports, also inside its functions."""
    package = f"fastlogit.{module}".rpartition(".")[0]
    for node in ast.walk(ast.parse(SOURCES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{origin}.{alias.name}" for alias in node.names)


def imported_modules(module):
    for name in imported_names(module):
        top, *parts = name.split(".")
        if top == "fastlogit":
            candidates = parts, [*parts, "__init__"], parts[:-1], [*parts[:-1], "__init__"]
            yield next(found for found in map(".".join, candidates) if found in SOURCES)


def layer_of(module):
    layers = [name for name in DEPTH if f"{module}.".startswith(f"{name}.")]
    assert layers, f"{module} has no place in LAYERS"
    return max(layers, key=len)


@pytest.mark.parametrize("module", sorted(SOURCES))
def test_imports_run_downwards(module):
    own = layer_of(module)
    others = set(map(layer_of, imported_modules(module))) - {own}
    assert not {layer for layer in others if DEPTH[layer] <= DEPTH[own]}


def test_no_cycle_within_a_layer():
    graph = {module: set(imported_modules(module)) for module in SOURCES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(SOURCES)


def users_of(library):
    return {layer_of(m) for m in SOURCES for name in imported_names(m) if name.split(".")[0] == library}


def test_only_the_vector_layer_writes_llvm():
    assert users_of("llvmlite") == {"_kernels.simd"}


def test_only_the_kernels_and_overloads_use_numba():
    assert users_of("numba") == {"_kernels", "_kernels.simd", "_overloads"}
