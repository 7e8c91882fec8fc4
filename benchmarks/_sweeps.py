"""Each built-in sweep at a size that fills a large GPU, with a small size that takes about as many steps."""

from typing import Any


def _sweep(
    problem: str, trials: int, small: int, parameters: dict[str, Any], **axes: tuple[float, float, int]
) -> Any:
    grid = {name: dict(zip(("start", "stop", "num"), axis, strict=True)) for name, axis in axes.items()}
    return problem, ({"problem": problem, "trials": trials, "grid": grid, "parameters": parameters}, small)


LARGE: dict[str, tuple[dict[str, Any], int]] = dict(
    [
        _sweep(
            "compressed-sensing", 10, 512, {"n": 16384}, rho=(1 / 128, 127 / 128, 64), alpha=(1 / 64, 1, 64)
        ),
        _sweep("glm", 4, 256, {"n": 8192}, noise=(0, 0.1, 32), alpha=(1, 2, 64)),
        _sweep("low-rank", 4, 256, {"n": 16384}, rho=(0.05, 0.5, 16), snr=(0.2, 2.4, 64)),
        _sweep("spin-glass", 4, 256, {"n": 16384}, field=(0.05, 1.5, 32), temperature=(0.08, 1.4, 32)),
        _sweep("seeded-sensing", 16, 2048, {"n": 2**16, "rho": 0.2}, alpha=(0.25, 0.45, 32)),
        _sweep("ldpc", 64, 256, {"n": 16384, "channel": "bsc"}, noise=(0.06, 0.1, 64)),
        _sweep("k-sat", 16, 200, {"n": 5000}, alpha=(3.8, 4.3, 16)),
        _sweep("xorsat", 16, 200, {"n": 1000}, alpha=(0.78, 1, 16)),
        _sweep("coloring", 16, 200, {"n": 5000}, degree=(4.1, 4.8, 16)),
        _sweep("perceptron", 16, 101, {"n": 1001}, alpha=(0.6, 0.86, 16)),
        _sweep("block-model", 8, 500, {"n": 100_000}, degree=(2, 8, 8), epsilon=(0.025, 0.625, 16)),
    ]
)
