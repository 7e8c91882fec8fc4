"""`jaxmf recover`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxmf.cli.common import Decimal, Header, Index, Json, Separator, blaming, finish, status_name
from jaxmf.errors import InputError

OUTPUTS = (".npy", ".csv", ".mat", ".npz")


def command(
    matrix: Annotated[str, typer.Argument(metavar="F", help="The matrix: .npy, .npz, .mat or CSV.")],
    measurements: Annotated[
        str, typer.Argument(metavar="Y", help="The measurements; FILE:NAME picks a variable.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="X.npy", help="Where x goes. A .npz or .mat file also gets its variances.")
    ],
    max_steps: Annotated[int, typer.Option(min=1, max=10**8, help="The most steps of each attempt.")] = 500,
    separator: Separator = None,
    decimal: Decimal = None,
    header: Header = None,
    index: Index = None,
    y_decimal: Decimal = None,
    y_header: Header = None,
    y_index: Index = None,
    as_json: Json = False,
) -> None:
    """Recover a sparse signal x from y = F x + noise, with nothing to tune.

    The options on a text table's layout are for F; those that start with --y are for Y.
    """
    import numpy as np

    from jaxmf.io.arrays import read_array

    _check_output(out, matrix, measurements)
    F = read_array(
        matrix, ("F", "A", "Phi"), separator=separator, decimal=decimal, header=header, index=index
    )
    try:
        rows = F.shape[0] if F.ndim else None
        y = read_array(measurements, ("y", "b"), decimal=y_decimal, header=y_header, index=y_index, rows=rows)
    except InputError as error:
        raise InputError(re.sub(r" --(no-)?(?=decimal|header|index)", r" --\1y-", str(error))) from None
    result = _recover(F, y.toarray() if hasattr(y, "toarray") else y, matrix, measurements, max_steps)
    _write(out, result)
    converged = bool(np.all(result.converged))
    report = {
        "status": status_name(np.max(result.status)),
        "converged": converged,
        "steps": int(np.max(result.steps)),
        "message": result.message,
        "exact": bool(np.all(result.exact)),
        "rho": result.prior.rho,
        "noise_var": result.channel.var,
        "expected_mse": result.var.mean(0),
        "out": str(out),
    }
    summary = (
        f"{result.message}\nnonzero share {np.mean(report['rho']):.3g}, noise variance "
        f"{np.mean(report['noise_var']):.3g}, expected MSE {result.var.mean():.3g}\nwrote {out}"
    )
    finish(report, summary, as_json, code=0 if converged else 1)


def _check_output(out: Path, *inputs: str) -> None:
    if out.suffix.lower() not in OUTPUTS:
        raise InputError(f"the output's name must end in {', '.join(OUTPUTS)}", out)
    if not out.parent.is_dir():
        raise InputError("its folder does not exist", out)
    files = [Path(name) for given in inputs for name in (given, given.rpartition(":")[0])]
    if out.exists() and any(file.is_file() and out.samefile(file) for file in files):
        raise InputError("the output would replace an input", out)


def _recover(F: Any, y: Any, matrix: str, measurements: str, max_steps: int) -> Any:
    """`recover`, with each fault of the input laid at the right file."""
    import jax

    from jaxmf.problems.recovery import recover_from
    from jaxmf.problems.recovery.design import as_design

    with jax.enable_x64(True):
        with blaming(matrix):
            design = as_design(F)
        # Text and MATLAB files have no vectors, only single rows and columns.
        is_vector = y.ndim == 2 and 1 in y.shape and y.size == design.shape[0]
        with blaming(measurements):
            return recover_from(design, y.ravel() if is_vector else y, max_steps)


def _write(out: Path, result: Any) -> None:
    import numpy as np

    from jaxmf.files import atomic

    suffix, both = out.suffix.lower(), {"x": result.mean, "var": result.var}
    with atomic(out) as scratch, scratch.open("wb") as file:
        if suffix == ".npy":
            np.save(file, result.mean)
        elif suffix == ".npz":
            np.savez(file, **both)
        elif suffix == ".csv":
            np.savetxt(file, result.mean, fmt="%.17g", delimiter=",")
        else:
            from scipy.io import savemat

            savemat(file, both, oned_as="column")
