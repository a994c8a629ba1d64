import lifelines
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from prognosa.cohort.simulation import draw_outcome
from prognosa.survival.cox import CoxLikelihood, fit_cox
from prognosa.survival.newton import find_mode
from prognosa.survival.outcome import Outcome


def tied_study(seed, size=200):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((size, 3))
    outcome = draw_outcome(values @ [0.8, -0.5, 0], rng)
    return values, Outcome(np.ceil(outcome.months / 6), outcome.event)


def test_unpenalised_coefficients_and_errors_match_lifelines_with_ties():
    values, outcome = tied_study(0)
    frame = pd.DataFrame(values).assign(time=outcome.months, event=outcome.event)
    peer = lifelines.CoxPHFitter().fit(
        frame, "time", "event", fit_options={"precision": 1e-12, "r_precision": 1e-15}
    )
    ours = fit_cox(values, outcome)
    assert ours.coefficients == pytest.approx(peer.params_.to_numpy(), abs=1e-6)
    assert np.sqrt(np.diag(ours.covariance)) == pytest.approx(peer.standard_errors_.to_numpy(), abs=1e-6)


@pytest.mark.parametrize("penalty", [0, 25])
def test_coefficients_match_scikit_survival(penalty):
    values, outcome = tied_study(1)
    peer = CoxPHSurvivalAnalysis(alpha=penalty, ties="efron", tol=1e-14)
    peer.fit(values, Surv.from_arrays(outcome.event, outcome.months))
    assert fit_cox(values, outcome, penalty).coefficients == pytest.approx(peer.coef_, abs=1e-6)


@given(st.integers(0, 10_000))
def test_gradient_is_the_slope_of_the_likelihood(seed):
    values, outcome = tied_study(seed, size=25)
    likelihood = CoxLikelihood(outcome)
    design = values
    scores = design.sum(axis=1)
    slopes = [
        (likelihood.value(scores + 1e-6 * c) - likelihood.value(scores - 1e-6 * c)) / 2e-6 for c in design.T
    ]
    assert likelihood.derivatives(design, scores)[0] == pytest.approx(slopes, abs=1e-5)


def test_a_start_far_from_the_mode_reaches_it_all_the_same():
    values, outcome = tied_study(0)
    values[:, 2] = np.arange(len(values)) < 8
    near, far = (
        find_mode(CoxLikelihood(outcome), values, np.full(3, 1e-12), start=np.array([0, 0, start]))
        for start in (0.0, -40.0)
    )
    assert far.converged
    np.testing.assert_allclose(far.coefficients, near.coefficients, atol=1e-6)
