"""How much evidence a table with gaps holds on one regression.

Estimates come from the imputed copies. Tests and intervals count only what was seen.
"""

from collections.abc import Sequence

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.dataset import Dataset
from dicd_cli.model.regression import NEGLIGIBLE


def seen(dataset: Dataset, variables: Sequence[str]) -> Mask:
    """(rows,): where none of these has a gap."""
    if not (dataset.has_gaps and variables):
        return np.ones(len(dataset.cells), bool)
    columns = np.concatenate([dataset.columns_of(name) for name in variables])
    return np.asarray(~np.isnan(dataset.cells[:, columns]).any(axis=1))


def seen_rows(dataset: Dataset, variables: Sequence[str]) -> list[int]:
    """Their number in each environment. Of a long table it is scaled up from the sample."""
    rows = [each.rows_used for each in dataset.environments]
    if not dataset.has_gaps:
        return rows
    return list(np.rint(_means(dataset, seen(dataset, variables)) * rows).astype(int).tolist())


def evidence_shares(dataset: Dataset, child: str, parents: Sequence[str]) -> Floats:
    """(parents, environments): the share of the rows that counts for each parent's coefficient.

    A row counts if the child and that parent were seen, and for less as the gaps of the other
    parents add to its noise. With no parents the one line is that of the child's level.
    """
    if not dataset.has_gaps:
        return np.ones((max(len(parents), 1), len(dataset.environments)))
    worth = _worth(dataset, child, parents)
    shares = [_means(dataset, worth * seen(dataset, [name])) for name in parents or [child]]
    return with_draws(np.array(shares), len(dataset.completions))


def added_shares(dataset: Dataset, child: str, given: Sequence[str], environments: Mask) -> Floats:
    """(columns,): the same, over these environments, of each column as one more parent."""
    if not dataset.has_gaps:
        return np.ones(len(dataset.columns))
    rows = environments[dataset.environment_of_row]
    shares = _worth(dataset, child, given) * rows @ ~np.isnan(dataset.cells) / rows.sum()
    return with_draws(shares, len(dataset.completions))


def with_draws(shares: Floats, copies: int) -> Floats:
    """Less what is lost to the noise of so few imputations, by Rubin's rules."""
    return shares / (1 + shares * (1 - shares) / copies)


def _worth(dataset: Dataset, child: str, parents: Sequence[str]) -> Floats:
    """(rows,): the noise's variance, over what it becomes with the unseen parents' effects."""
    is_gap = np.array([~seen(dataset, [name]) for name in (*parents, child)])
    return np.asarray(~is_gap[-1] / (1 + _signals(dataset, child, parents) @ is_gap[:-1]))


def _signals(dataset: Dataset, child: str, parents: Sequence[str]) -> Floats:
    """The variance that each parent alone explains, as a multiple of the child's noise."""
    columns = np.array([dataset.columns_of(name)[0] for name in (*parents, child)])
    pooled = dataset.moments.reordered(columns).pooled()
    precision = np.linalg.inv(pooled + NEGLIGIBLE * np.eye(len(pooled)))
    squares = precision[-1, :-1] ** 2 / (precision[-1, -1] * precision.diagonal()[:-1])
    # The codes of a nominal variable say nothing, so it is taken to explain as much as the noise.
    is_nominal = np.array(
        [dataset.schema[place].kind == "nominal" for place in dataset.variable_of_column[columns]]
    )
    return np.where(is_nominal[:-1] | is_nominal[-1], 1, squares / (1 - squares))


def _means(dataset: Dataset, values: Floats | Mask) -> Floats:
    environments = dataset.environment_of_row
    return np.asarray(np.bincount(environments, values) / np.bincount(environments))
