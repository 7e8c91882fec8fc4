"""The command line. Each module in `commands` holds a `command`, and imports JAX only once it runs."""

import importlib
import os
import pkgutil
import sys
from typing import NoReturn

import typer

from jaxmf.cli import commands
from jaxmf.cli.cache import cache_folder
from jaxmf.cli.common import spare_the_collector
from jaxmf.errors import InputError


def build_app() -> typer.Typer:
    """The application with all its commands."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback(help="Mean-field inference: message passing, and the theory that predicts it.")(lambda: None)
    for module in pkgutil.iter_modules(commands.__path__):
        loaded = importlib.import_module(f"{commands.__name__}.{module.name}")
        app.command(module.name, cls=getattr(loaded, "Parser", None))(loaded.command)
    return app


def main() -> NoReturn:
    """Run the command that the arguments name. Bad input ends with one line and exit status 2."""
    _set_up_process()
    try:
        build_app()(args=sys.argv[1:] or ["--help"], prog_name="jaxmf")
    except InputError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    sys.exit(0)


def _fail(message: str) -> NoReturn:
    # The message may quote a user's file, which must not reach the terminal as control codes.
    print("jaxmf:", "".join(c if c.isprintable() else repr(c)[1:-1] for c in message), file=sys.stderr)
    sys.exit(2)


def _set_up_process() -> None:
    """Settings for a whole process. JAX reads its variables on import, and a user's own values win."""
    spare_the_collector()
    # A node's name may not fit the terminal's encoding, which must not lose a finished answer.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if os.access(folder := cache_folder(), os.W_OK):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
