"""A surface-code memory whose every gate is noisy, from stim: below a threshold, a larger code errs less."""

from pathlib import Path

import numpy as np
import stim
from scipy import sparse

from jaxmf import plot
from jaxmf.sparse import ldpc


def matrices(model: stim.DetectorErrorModel) -> tuple[ldpc.Code, np.ndarray, np.ndarray]:
    """With a column per fault: the detectors that it flips, the observables that it flips, and its rate."""
    faults = [line for line in model.flattened() if line.type == "error"]
    H = sparse.lil_array((model.num_detectors, len(faults)), dtype=np.uint8)
    observables = np.zeros((model.num_observables, len(faults)), np.uint8)
    for column, fault in enumerate(faults):
        for target in fault.targets_copy():
            (H if target.is_relative_detector_id() else observables)[target.val, column] = 1
    return ldpc.Code(H), observables, np.array([fault.args_copy()[0] for fault in faults])


def logical_error_rate(distance: int, noise: float, shots: int) -> float:
    """Sample the circuit, decode its detectors, and compare the observables."""
    circuit = stim.Circuit.generated(
        "surface_code:rotated_memory_z",
        distance=distance,
        rounds=distance,
        after_clifford_depolarization=noise,
        before_round_data_depolarization=noise,
        before_measure_flip_probability=noise,
        after_reset_flip_probability=noise,
    )
    code, observables, rates = matrices(circuit.detector_error_model())
    syndromes, flips = circuit.compile_detector_sampler(seed=0).sample(shots, separate_observables=True)
    correction = ldpc.decode_syndrome(code, syndromes, rates)
    return float((correction.bits @ observables.T % 2 != flips).any(1).mean())


def main(out: Path = Path("circuit_decoding.png"), small: bool = False) -> None:
    """Draw the logical error rate of two distances."""
    distances, shots = ([2], 64) if small else ([3, 5], 4096)
    levels = np.array([0.003, 0.005, 0.007, 0.01])
    figure, (panel,) = plot.new_figure(1, size=(4.8, 3.8))
    for distance in distances:
        rates = np.array([logical_error_rate(distance, noise, shots) for noise in levels])
        panel.errorbar(100 * levels, rates, np.sqrt(rates / shots), marker="o", label=f"distance {distance}")
    panel.set(xlabel="noise per operation (%)", ylabel="logical error rate", yscale="log")
    panel.set_title(f"Surface code memory, {shots:,} shots per point")
    panel.legend()
    plot.save(figure, out)


if __name__ == "__main__":
    main()
