"""A sweep on a random matrix gives the same diagram on the GPU's code paths as on the CPU's."""

import numpy as np
import pytest

import jaxmf

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("problem", "grid", "parameters", "variable"),
    [
        (
            "compressed-sensing",
            {"alpha": [0.25, 0.36, 0.5]},
            {"n": 200, "matrix": "lazy", "max_steps": 60},
            "mse",
        ),
        pytest.param("compressed-sensing", {"alpha": [0.25, 0.36, 0.5]}, {"n": 400}, "mse", marks=slow),
        pytest.param("glm", {"alpha": [1.0, 1.5, 2.0]}, {"n": 200}, "mse", marks=slow),
        pytest.param(
            "glm", {"alpha": [0.8, 2.0]}, {"n": 200, "channel": "abs", "prior": "gaussian"}, "mse", marks=slow
        ),
        pytest.param(
            "glm", {"alpha": [1.0, 2.0]}, {"n": 100, "matrix": "lazy", "independent": True}, "mse", marks=slow
        ),
        pytest.param("low-rank", {"snr": [0.5, 2.0, 4.0]}, {"n": 300, "rho": 0.3}, "overlap", marks=slow),
        pytest.param(
            "spin-glass", {"temperature": [0.9, 1.5]}, {"n": 200, "field": 0.5}, "free_energy", marks=slow
        ),
        pytest.param("seeded-sensing", {"alpha": [0.25, 0.45]}, {"n": 2048, "rho": 0.2}, "mse", marks=slow),
    ],
)
def test_both_paths_agree_within_sampling_error(problem, grid, parameters, variable, monkeypatch):
    found = []
    for device in ("cpu", "gpu"):
        monkeypatch.setenv("JAXMF_TUNE_FOR", device)
        found.append(jaxmf.sweep(problem, grid, parameters, trials=16, progress=False))
    for name in (variable, "success"):
        cpu, gpu = (results[name].astype(float) for results in found)
        error = np.sqrt((cpu.var("trial") + gpu.var("trial")) / 16)
        assert (abs(cpu.mean("trial") - gpu.mean("trial")) <= 3.5 * error + 1e-6).all(), name
    assert np.ptp(found[1][variable].mean("trial").values) > 1e-3
