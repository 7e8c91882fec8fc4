"""Laws that every operator obeys, and each one's own definition."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.fft
import scipy.ndimage
import scipy.signal
import scipy.sparse

import jaxmf
from jaxmf import InputError
from jaxmf import operators as ops
from jaxmf.operators.base import RealParts
from jaxmf.operators.wavelet import daubechies

RNG = np.random.default_rng(0)
MATRIX = RNG.normal(size=(6, 16))
SPARSE = scipy.sparse.random_array((6, 16), density=0.3, rng=RNG)
OPERATORS = {
    "dense": lambda: ops.Dense(MATRIX + 1j * MATRIX[::-1]),
    "sparse": lambda: ops.as_operator(SPARSE),
    "decomposed": lambda: ops.Decomposed(MATRIX.T),
    "dct": lambda: ops.DCT((3, 5)),
    "hadamard": lambda: ops.subsampled(jax.random.key(0), ops.Hadamard(16), 6),
    "fourier": lambda: ops.Select(np.eye(4, dtype=bool)) @ ops.Fourier((4, 4)),
    "wavelet": lambda: ops.Wavelet(96, order=10, levels=5),
    "analysis": lambda: ops.Wavelet((4, 8), order=2, levels=2).H,
    "odd wavelet": lambda: ops.Wavelet((7, 1, 3), order=2, levels=2),
    "real parts of an array": lambda: RealParts(MATRIX + 1j * MATRIX[::-1]),
    "blur": lambda: ops.Convolve(MATRIX[:3, :2] + 1j * MATRIX[3:, :2], (4, 5, 2), "periodic"),
    "coils": lambda: ops.Coils(np.exp(1j * MATRIX[:, :15]).reshape(6, 3, 5)[:2], MATRIX[:3, :5] > 0),
    "radon": lambda: ops.Radon(5, 7),
    "scaled": lambda: ops.Dense(MATRIX) @ ops.Diagonal(np.arange(16)),
    "real parts": lambda: RealParts(ops.Fourier(6)),
    "function": lambda: ops.linear(lambda x: jnp.fft.fft(jnp.cumsum(x, 0))[:2], (3, 4)),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_transpose_and_variance_products_agree_with_the_matrix(name, x64):
    F = OPERATORS[name]()
    m, n = F.shape
    matrix = np.asarray(F.todense())
    np.testing.assert_allclose(F.H @ np.eye(m), matrix.conj().T, atol=1e-12)
    rows, columns = jax.jit(lambda: (F.mv_var(jnp.ones(n)), F.rmv_var(jnp.ones(()))))()
    energy = (np.abs(matrix) ** 2).sum()
    np.testing.assert_allclose([m * rows.mean(), n * columns.mean()], energy, rtol=0.05)
    assert F.orthonormal_rows == (
        name in {"dct", "hadamard", "fourier", "wavelet", "odd wavelet", "analysis"}
    )
    if F.orthonormal_rows:
        np.testing.assert_allclose(matrix @ matrix.conj().T, np.eye(m), atol=1e-12)


def test_products_match_their_definitions(x64):
    image = RNG.normal(size=(4, 4))
    x = image.ravel()
    np.testing.assert_allclose(ops.DCT((4, 4)) @ x, scipy.fft.dctn(image, norm="ortho").ravel())
    np.testing.assert_allclose(OPERATORS["fourier"]() @ x, np.diag(np.fft.fft2(image)) / 4)
    np.testing.assert_allclose(ops.as_operator(SPARSE) @ x, SPARSE @ x)
    np.testing.assert_allclose(x[:6] @ ops.Decomposed(MATRIX), x[:6] @ MATRIX)
    views = (ops.Radon(4, 2, detectors=4) @ x).reshape(2, 4)
    np.testing.assert_allclose(views, [image.sum(0), image.sum(1)])


@pytest.mark.parametrize(
    ("edges", "mode"), [("reflect", "reflect"), ("periodic", "wrap"), ("zero", "constant")]
)
def test_convolution_is_that_of_scipy_for_even_and_overlong_kernels(edges, mode, x64):
    kernel, image, r = MATRIX[:4, :7], RNG.normal(size=(6, 5, 3)), RNG.normal(size=90)
    F = ops.Convolve(kernel, image.shape, edges)
    expected = scipy.ndimage.convolve(image, kernel[..., None], mode=mode).ravel()
    np.testing.assert_allclose(F @ image.ravel(), expected, atol=1e-12)
    np.testing.assert_allclose((F.H @ r) @ image.ravel(), r @ expected)


def test_valid_convolution_keeps_the_interior(x64):
    kernel = MATRIX[:2, :3]
    expected = scipy.signal.convolve(MATRIX, kernel, "valid").ravel()
    np.testing.assert_allclose(ops.Convolve(kernel, MATRIX.shape, "valid") @ MATRIX.ravel(), expected)


def test_coils_sample_the_centered_transform_of_even_and_odd_sides(x64):
    maps, image = RNG.normal(size=(2, 6, 5, 2)) @ [1, 1j], RNG.normal(size=(6, 5))
    mask, axes = RNG.random((6, 5)) < 0.5, (1, 2)
    kspace = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(maps * image, axes), norm="ortho"), axes)
    np.testing.assert_allclose(ops.Coils(maps, mask) @ image.ravel(), kspace[:, mask].ravel())


def test_radon_of_a_gaussian_blob_is_a_gaussian_at_every_angle():
    grid = np.arange(33) - 16
    F = ops.Radon(33, 9, detectors=33)
    angles = np.asarray(F.angles)[:, None]
    blob = np.exp(-((grid - 3) ** 2 + (grid[:, None] + 2) ** 2) / 18)
    exact = np.sqrt(18 * np.pi) * np.exp(-((grid - 3 * np.cos(angles) + 2 * np.sin(angles)) ** 2) / 18)
    np.testing.assert_allclose(F @ blob.ravel(), exact.ravel(), atol=0.1)


@pytest.mark.parametrize(
    "degrees", [np.arange(0, 180, 10), np.linspace(-90, 90, 7, endpoint=False), np.array([3, 50, 77])]
)
def test_degrees_are_recognized_even_when_traced(degrees):
    for make in (lambda angles: ops.Radon(4, angles), jax.jit(lambda angles: ops.Radon(4, angles))):
        np.testing.assert_allclose(make(degrees).angles, np.deg2rad(degrees), rtol=1e-6)


def test_the_unit_of_angles_can_be_stated():
    golden = 1.9416 * np.arange(9)
    np.testing.assert_allclose(ops.Radon(4, golden, degrees=False).angles, golden, rtol=1e-6)
    np.testing.assert_allclose(ops.Radon(4, [0.0, 1.5], degrees=True).angles, [0, np.pi / 120], rtol=1e-6)


def test_a_smooth_image_of_odd_size_is_compressible_in_wavelets():
    image = np.outer(np.hanning(45), np.hanning(37)).ravel()
    W = ops.Wavelet((45, 37))
    coefficients = np.asarray(W.H @ image)
    assert (coefficients[W.groups() == 0] ** 2).sum() > 0.999 * (image**2).sum()
    assert W.neighbors().shape == (9, 45 * 37)


def test_a_function_is_read_anew_for_each_operator():
    gain = np.ones(3)

    def amplify(x):
        return gain * x

    assert (ops.linear(amplify, 3) @ np.ones(3)).sum() == 3
    gain = 2 * gain
    assert (ops.linear(amplify, 3) @ np.ones(3)).sum() == 6


def test_wavelets_are_daubechies_and_groups_are_subbands():
    root = 3**0.5
    np.testing.assert_allclose(daubechies(2), np.array([1 + root, 3 + root, 3 - root, 1 - root]) / 32**0.5)
    W = ops.Wavelet((8, 8), order=1, levels=2)
    stripes = np.tile([3.0, 1.0], 32)
    assert set(W.groups()[np.abs(W.H @ stripes) > 1e-5]) == {0, 4}


def test_sparse_entries_listed_twice_are_added_before_squaring():
    F = ops.as_operator(scipy.sparse.coo_array(([1, 2], ([0, 0], [0, 0]))))
    assert F.mv_var(jnp.ones(1)) == 9


def test_gradients_reach_what_a_function_closes_over():
    x = jnp.arange(3.0)
    np.testing.assert_allclose(jax.grad(lambda w: (ops.linear(lambda x: w * x, 3) @ x).sum())(jnp.ones(3)), x)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: ops.DCT(4) @ ops.DCT(5), "cannot compose"),
        (lambda: ops.DCT(4) @ np.ones(5), "cannot multiply"),
        (lambda: ops.DCT(0), "positive integers"),
        (lambda: ops.Hadamard(12), "powers of two"),
        (lambda: ops.Wavelet(12, levels=5), "halved 4 times"),
        (lambda: ops.Radon(4, 1.9416 * np.arange(9)), "degrees=True"),
        (lambda: ops.Convolve(np.ones((3, 3)), 9), "does not fit"),
        (lambda: ops.Convolve([1.0], 9, "mirror"), "edges must be"),
        (lambda: ops.Coils(np.ones((4, 4, 2)), np.ones((4, 4))), "coils, "),
        (lambda: ops.Coils(np.ones((2, 4, 4)), np.full((4, 4), 0.5)), "true or false"),
        (lambda: ops.Select([1, 1], 3), "distinct"),
        (lambda: ops.Select([3], 3), "from 0 to 2"),
        (lambda: ops.linear(lambda x: x + 1, 3), "linearity"),
        (lambda: ops.as_operator(np.cumsum), "operators.linear"),
    ],
)
def test_bad_input_is_named(build, cause):
    with pytest.raises(InputError, match=cause):
        build()


@pytest.mark.parametrize("m", [1024, 1027, 1031])
def test_a_large_matrix_multiplies_the_same_in_strips(m):
    rng = np.random.default_rng(0)
    F, r = rng.standard_normal((m, 2048, 2)) @ [1, 1j], rng.standard_normal((m, 2)) @ [1, 1j]
    np.testing.assert_allclose(jaxmf.operators.Dense(F).H @ r, F.conj().T @ r, atol=1e-3)
