"""Newton's method for a log-concave likelihood of linear scores under a Gaussian prior."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

MOST_STEPS = 50
MOST_HALVINGS = 20


class Likelihood(Protocol):
    """Scores are (patients,), or (patients, outputs) with coefficients (columns, outputs) flattened."""

    def value(self, scores: np.ndarray) -> float: ...

    def residuals(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    def derivatives(self, design: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...


@dataclass(frozen=True)
class Mode:
    coefficients: np.ndarray
    covariance: np.ndarray
    converged: bool


def invert(matrix: np.ndarray) -> np.ndarray:
    """Inverse of a positive semi-definite matrix."""
    from scipy.linalg import lapack

    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed or not len(matrix):
        return np.linalg.pinv(matrix, hermitian=True)
    root, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
    return root.T @ root


def linear_scores(design: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    if len(coefficients) == design.shape[1]:
        return design @ coefficients
    return design @ coefficients.reshape(design.shape[1], -1)


def climb(
    likelihood: Likelihood,
    design: np.ndarray,
    offset: np.ndarray | float,
    precision: np.ndarray,
    start: np.ndarray,
    step: np.ndarray,
) -> np.ndarray:
    """Move along `step`, halving it until the log posterior does not fall."""

    def log_posterior(point: np.ndarray) -> float:
        return likelihood.value(offset + linear_scores(design, point)) - 0.5 * float(precision @ point**2)

    floor = log_posterior(start) - 1e-9
    for halvings in range(MOST_HALVINGS):
        if log_posterior(moved := start + step / 2**halvings) >= floor:
            return moved
    return start


def find_mode(
    likelihood: Likelihood,
    design: np.ndarray,
    precision: np.ndarray,
    offset: np.ndarray | float = 0.0,
    start: np.ndarray | None = None,
    tolerance: float = 1e-10,
) -> Mode:
    """The posterior mode and its Laplace covariance, for independent zero-mean priors."""
    point = np.zeros(len(precision)) if start is None else start
    for _ in range(MOST_STEPS):
        gradient, information = likelihood.derivatives(design, offset + linear_scores(design, point))
        gradient = gradient - precision * point
        covariance = invert(information + np.diag(precision))
        step = covariance @ gradient
        if step @ gradient < tolerance:
            return Mode(point + step, covariance, converged=True)
        if (moved := climb(likelihood, design, offset, precision, point, step)) is point:
            break
        point = moved
    if start is not None and start.any():
        # Where a start is far out the likelihood is flat, and no halving tames the step.
        return find_mode(likelihood, design, precision, offset, tolerance=tolerance)
    return Mode(point, covariance, converged=False)
