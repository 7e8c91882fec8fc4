"""The built-in sweeps on the accelerator at hand. On a CPU they run small, as a check of the code."""

import itertools
import json
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

from benchmarks._sweeps import LARGE
from benchmarks.harness import Row, python

MAIN = "compressed-sensing"


def _measured(name: str, **options: Any) -> dict[str, Any]:
    """A sweep in a process of its own, since one that has touched the device keeps its memory."""
    run = python("-m", "benchmarks.gpu", name, json.dumps(options))
    if run.code:
        raise RuntimeError(f"the sweep {name} failed with {options}")
    return json.loads(run.stdout)


def _row(name: str, found: dict[str, Any], note: str, **rest: Any) -> Row:
    case = f"{found['device']}, N = {found['n']}, {found['instances']} instances, {note}"
    return Row(f"`{name}`", case, found["seconds"], result=f"{found['solved']:.1%} solved", **rest)


def speed() -> Iterator[Row]:
    """The default sweep beside a jitted loop, its batch sizes and products, and two trials of the others."""
    main = _measured(MAIN)
    loop = _measured(MAIN, loop=True)["seconds"] * main["instances"]
    met = main["seconds"] < 10 and loop / main["seconds"] >= 50
    peer = "jitted loop over 32 instances, scaled"
    yield _row(MAIN, main, "compilation included", peer=peer, peer_seconds=loop, target="10 s, 50×", met=met)
    for lanes in (128, 256, 512, 1024):
        yield _row(MAIN, _measured(MAIN, trials=1, lanes=lanes, warm=True), f"{lanes} lanes, compiled")
    yield _row(MAIN, _measured(MAIN, trials=1, full=True, warm=True), "float32 products, compiled")
    for name in [name for name in LARGE if name != MAIN]:
        yield _row(name, _measured(name, trials=2), "compilation included")


def targets() -> Iterator[Row]:
    """Each sweep at a size that fills the card, beside a coarser grid on this machine's CPU."""
    for name in LARGE:
        ours, theirs = _measured(name), _measured(name, trials=1, host=True)
        scaled = theirs["seconds"] * ours["instances"] / theirs["instances"]
        peer = f"CPU, {theirs['instances']} instances, scaled"
        yield _row(
            name,
            ours,
            "compilation included",
            peer=peer,
            peer_seconds=scaled,
            target="10×",
            met=scaled >= 10 * ours["seconds"],
        )


def _jitted_loop(n: int) -> float:
    """Seconds per instance of `amp` on a fresh matrix, once compiled."""
    import jax

    import jaxmf

    @jax.jit(static_argnums=1)
    def solve(key: jax.Array, m: int, rho: float) -> jax.Array:
        matrix_key, signal_key = jax.random.split(key)
        F, prior = jax.random.normal(matrix_key, (m, n)) / n**0.5, jaxmf.priors.GaussBernoulli(rho)
        y = jax.numpy.matmul(F, prior.sample(signal_key, (n,)), precision="highest")
        return jaxmf.amp(F, y, prior, jaxmf.channels.Gaussian(0.0), tol=1e-5).steps

    cells = list(itertools.product([n * k // 8 for k in (1, 3, 5, 7)], [(k + 0.5) / 8 for k in range(8)]))
    for _ in range(2):
        begin = time.perf_counter()
        for place, cell in enumerate(cells):
            int(solve(jax.random.key(place), *cell))
    return (time.perf_counter() - begin) / len(cells)


def _child(name: str, options: dict[str, Any]) -> dict[str, Any]:
    os.environ.update({"JAX_PLATFORMS": "cpu"} if options.get("host") else {"JAXMF_TUNE_FOR": "gpu"})
    import jax

    import jaxmf
    from jaxmf.planted import instance, scheduling

    settings, small = LARGE[name]
    checking = jax.default_backend() == "cpu" and not options.get("host")
    n = small if checking else settings["parameters"]["n"]
    if options.get("loop"):
        return {"seconds": _jitted_loop(n)}
    if "lanes" in options:
        scheduling.LANES["accelerator"] = (options["lanes"],) * 2
        scheduling.INSTANCES_PER_LANE = 2048 // options["lanes"]
    if options.get("full"):
        instance.Instance.suits_bfloat16 = False
    grid = {
        key: axis | {"num": 8} if checking or options.get("host") else axis
        for key, axis in settings["grid"].items()
    }
    for _ in range(1 + options.get("warm", False)):
        begin = time.perf_counter()
        results = jaxmf.sweep(settings, grid, {"n": n}, trials=options.get("trials"), progress=False)
    found = {"seconds": time.perf_counter() - begin, "instances": results.success.size, "n": n}
    return found | {"solved": float(results.success.mean()), "device": jax.devices()[0].device_kind}


if __name__ == "__main__":
    print(json.dumps(_child(sys.argv[1], json.loads(sys.argv[2]))))
