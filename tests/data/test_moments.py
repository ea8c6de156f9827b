import numpy as np
import pytest

from dicd_cli.data.moments import Moments

RNG = np.random.default_rng(0)
GROUPS = RNG.integers(0, 3, 200)
VALUES = RNG.normal(size=(200, 4)) @ RNG.normal(size=(4, 4)) + GROUPS[:, None]


def test_moments_are_those_of_each_environment():
    moments = Moments.from_rows(VALUES, GROUPS)
    for group in range(3):
        rows = VALUES[group == GROUPS]
        raw = moments.covariances[group] * np.outer(moments.scales, moments.scales)
        np.testing.assert_allclose(raw, np.cov(rows.T, bias=True))
        np.testing.assert_allclose(
            moments.means[group] * moments.scales, rows.mean(0) - VALUES.mean(0)
        )
    np.testing.assert_allclose(moments.pooled().diagonal(), 1)


@pytest.mark.parametrize(("factor", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e9)])
def test_extreme_units_change_nothing(factor, offset):
    plain = Moments.from_rows(VALUES, GROUPS)
    extreme = Moments.from_rows(VALUES * factor + offset, GROUPS)
    np.testing.assert_allclose(extreme.covariances, plain.covariances, atol=1e-6)
    np.testing.assert_allclose(extreme.means, plain.means, atol=1e-6)


def test_a_constant_has_a_variance_of_exactly_zero():
    values = VALUES.copy()
    values[GROUPS == 1, 2] = 0.1
    assert Moments.from_rows(values, GROUPS).variances[1, 2] == 0
