"""Imports point one way, and heavy libraries load only when used."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import jaxmf

LAYERS = [
    {"errors", "files", "__version__"},
    {"numerics"},
    {"solve", "priors", "channels", "operators", "graphs"},
    {"dense", "sparse", "sweeps"},
    {"search"},
    {"theory", "learning"},
    {"planted"},
    {"problems"},
    {"io", "plot", "estimators", "experiments"},
    {"cli", "__main__"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("jaxmf."))


def test_no_module_imports_from_a_higher_layer():
    package = Path(jaxmf.__file__).parent
    upward = [
        f"{path.relative_to(package)} imports {part}"
        for path in package.rglob("*.py")
        for part in imported_parts(path)
        if RANK[part] > RANK[path.relative_to(package).parts[0].removesuffix(".py")]
    ]
    assert not upward


def sources(*rooms):
    package = Path(jaxmf.__file__).parent
    for path in package.rglob("*.py"):
        if not rooms or path.relative_to(package).parts[0] in rooms:
            yield path.relative_to(package), ast.parse(path.read_text(encoding="utf-8"))


def test_the_pure_solvers_read_no_clock():
    imports = [
        f"{path} imports {name}"
        for path, tree in sources("dense", "sparse")
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in (getattr(node, "module", None), *(alias.name for alias in node.names))
        if name in ("time", "datetime", "timeit")
    ]
    assert not imports


def test_only_their_own_rooms_ask_for_the_family_of_a_prior_or_a_channel():
    """Anywhere else, a user's subclass or wrapper would silently take another path."""
    rooms = jaxmf.priors, jaxmf.channels
    families = {name for room in rooms for name in room.__all__ if isinstance(getattr(room, name), type)}
    families -= {"Prior", "Channel"}

    def asks(node):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in ("isinstance", "issubclass"):
            return node.args[-1]
        return node if isinstance(node, ast.Compare) and "type(" in ast.unparse(node.left) else None

    found = [
        f"{path}, line {node.lineno}"
        for path, tree in sources()
        if path.parts[0] not in ("priors", "channels")
        for node in filter(asks, ast.walk(tree))
        if families & set(re.findall(r"\w+", ast.unparse(asks(node))))
    ]
    assert not found


def loaded(code, environment):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
    )
    return set(done.stdout.split())


def test_the_command_line_starts_without_jax_or_numpy(environment):
    assert not {"jax", "numpy"} & loaded("import jaxmf.cli; jaxmf.cli.build_app()", environment)


def test_solvers_load_no_heavy_library_and_set_no_global_option(environment):
    code = (
        "import jax, jaxmf; before = dict(jax.config.values); jaxmf.amp, jaxmf.sweep, jaxmf.theory.thresholds"
    )
    code += "\nassert all(jax.config.values[name] == value for name, value in before.items())"
    assert not {"xarray", "matplotlib", "sklearn", "networkx"} & loaded(code, environment)


def test_results_are_opened_and_drawn_without_jax(environment):
    assert "jax" not in loaded(
        "import jaxmf; jaxmf.load, jaxmf.fit_transition, jaxmf.plot.phase_diagram", environment
    )
