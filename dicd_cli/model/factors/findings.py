"""What a factor model shows, in words."""

import math
from collections.abc import Iterator

import numpy as np

from dicd_cli.model.factors.cfa import LEAST_NOISE
from dicd_cli.model.factors.indices import Indices
from dicd_cli.model.factors.measurement import SALIENT, Measurement, fewest_rows
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import abridged, listed, quoted

# Hu and Bentler's (1999) bounds of a close fit, and the usual ones of an acceptable fit.
CLOSE_CFI, CLOSE_RMSEA = 0.95, 0.06
_FAIR_CFI, _FAIR_RMSEA = 0.90, 0.08
_LEVEL = 0.01

# A latent's means differ if the extremes are so many standard errors apart.
_MEANS_Z = 3.0

_MOST_CASES = 5


def is_rejected(indices: Indices) -> bool:
    """Whether the misfit is both significant and more than slight."""
    return indices.p < _LEVEL and not _is_close(indices)


def _is_close(indices: Indices) -> bool:
    return indices.cfi >= CLOSE_CFI and indices.rmsea <= CLOSE_RMSEA


def fit_sentences(indices: Indices) -> str:
    if math.isnan(indices.chi_square):
        return (
            "The factor model's fit cannot be tested: no complete table could have these"
            " correlations. The rows are too few, or two items say the same."
        )
    if not indices.df:
        return "The factor model has no degrees of freedom, so its fit cannot be tested."
    quality = "well" if _is_close(indices) else "as far as these rows can tell"
    if is_rejected(indices):
        is_poor = indices.cfi < _FAIR_CFI or indices.rmsea > _FAIR_RMSEA
        quality = "poorly" if is_poor else "only roughly"
    where = f" in each of the {indices.groups} environments" * (indices.groups > 1)
    scaled = (
        ""
        if math.isnan(indices.scaled_chi_square)
        else f" ({indices.scaled_chi_square:,.1f} scaled)"
    )
    p = "p < 0.001" if indices.p < 0.001 else f"p = {indices.p:.3f}"
    return (
        f"A linear factor model{where} fits {quality}: chi-square {indices.chi_square:,.1f}{scaled}"
        f" on {indices.df:,} degrees of freedom, {p}, CFI {indices.cfi:.3f}, RMSEA"
        f" {indices.rmsea:.3f}, SRMR {indices.srmr:.3f}."
    )


def describe(found: Measurement) -> Iterator[Note]:
    """All but the fit."""
    yield from _loadings(found)
    yield from _estimation(found)
    if len(found.environments) > 1:
        yield from _reversals(found)
        yield from _constants(found)
        yield from _differences(found)
        yield from _comparability(found)
        yield from _means(found)


def _loadings(found: Measurement) -> Iterator[Note]:
    items, edges = found.pattern.items, found.main_edges
    if falling := [items[x] for x in sorted(edges) if found.loadings.values[edges[x]] < 0]:
        message = f"Negative loadings, as reverse-keyed items have: {listed(falling)}."
        yield note("negative-loadings", message, falling)
    for in_graph, lead in (
        (True, "On two latents"),
        (False, "These would load on a second latent too"),
    ):
        if seconds := [each for each in found.second_loadings if each.in_graph == in_graph]:
            cases = [
                f"{quoted(x.item)} {' and '.join(_own_loadings(found, x.item))}"
                if in_graph
                else f"{quoted(x.item)} about {x.loading:.1f} on {quoted(x.latent)}"
                for x in seconds
            ]
            message = f"{lead}: {abridged(list(dict.fromkeys(cases)), '; ', _MOST_CASES)}."
            yield note("second-loadings", message, [each.item for each in seconds])
    if weak := found.weak_items():
        yield note("weak-items", f"With no loading of {SALIENT} or more: {listed(weak)}.", weak)


def _own_loadings(found: Measurement, item: str) -> Iterator[str]:
    for latent, children in found.children.items():
        if item in children:
            yield f"{children[item]:.2f} on {quoted(latent)}"


def _estimation(found: Measurement) -> Iterator[Note]:
    pattern, (_, errors) = found.pattern, found.loadings
    if open_ends := dict.fromkeys(
        x.source for x, y in zip(pattern.edges, errors, strict=True) if np.isnan(y)
    ):
        yield note(
            "unidentified-loadings",
            f"Other loadings of {listed(open_ends)} would fit just as well, so those have no"
            " standard errors. A latent needs three children, or two and a link to another latent.",
        )
    # Where a loading is not identified, neither is the variance that it leaves.
    effects, count = pattern.ends[1], len(pattern.items)
    noises = found.of_graph.shared.model.variances[0].copy()
    noises[:count] = found.shared.model.variances[0, :count]
    improper = np.unique(effects[(noises[effects] <= LEAST_NOISE) & np.isfinite(errors)])
    if names := list(map(pattern.name, improper.tolist())):
        yield warning(
            "heywood-case",
            f"The fit leaves {listed(names)} no variance of its own, a Heywood case. The model is"
            " wrong there or the rows are too few, so distrust those loadings.",
            names,
        )


def _reversals(found: Measurement) -> Iterator[Note]:
    is_reversed, cases = found.items.is_reversed, []
    for item in np.flatnonzero(is_reversed.any(axis=0)).tolist():
        where = listed(found.environments[x] for x in np.flatnonzero(is_reversed[:, item]))
        figures = _loading_range(found, item) if item in found.main_edges else ""
        cases.append(f"{quoted(found.pattern.items[item])} in {where}{figures}")
    if cases:
        yield warning(
            "reversed-items",
            f"Keyed the other way round than elsewhere: {abridged(cases, '; ', _MOST_CASES)}. Check"
            " the coding. The fit and the scores reflect it back.",
            np.compress(is_reversed.any(axis=0), found.pattern.items).tolist(),
        )


def _constants(found: Measurement) -> Iterator[Note]:
    cells = [
        (found.pattern.items[x], found.environments[y])
        for y, x in np.argwhere(found.items.is_constant)
    ]
    if cases := [f"{quoted(item)} in {quoted(place)}" for item, place in cells]:
        message = f"Stuck at one value, and so taken as gaps: {abridged(cases, '; ', _MOST_CASES)}."
        yield warning("constant-items", message, dict(cells))


def _loading_range(found: Measurement, item: int) -> str:
    values = found.own_loadings.values[:, found.main_edges[item]]
    if np.isfinite(values).sum() < 2:
        return ""
    low, high = (
        f"{values[x]:+.2f} in {quoted(found.environments[x])}"
        for x in (np.nanargmin(values), np.nanargmax(values))
    )
    return f" (it loads {low} and {high})"


def _differences(found: Measurement) -> Iterator[Note]:
    items, means = found.pattern.items, found.invariance.intercepts
    loadings = (found.differs_in_loading & ~found.items.is_reversed & ~found.items.is_constant).any(
        axis=0
    )
    if cases := [
        quoted(items[x]) + _loading_range(found, x) for x in np.flatnonzero(loadings).tolist()
    ]:
        message = f"Loadings differ between environments: {abridged(cases, '; ', _MOST_CASES)}."
        yield note("loadings-differ", message, np.compress(loadings, items).tolist())
    cells = sorted(np.argwhere(means.departs).tolist(), key=lambda cell: -abs(means.sizes[*cell]))
    if cases := [
        f"{quoted(items[x])} {means.sizes[y, x]:+.2f} in {quoted(found.environments[y])}"
        for y, x in cells
    ]:
        yield note(
            "intercepts-differ",
            "Intercepts differ between environments, in the item's standard deviations:"
            f" {abridged(cases, '; ', _MOST_CASES)}. The latents' means and scores allow for that.",
            dict.fromkeys(items[x] for _, x in cells),
        )
    if not found.differences():
        kinds = "loading or intercept" if len(found.own) > 1 else "intercept"
        yield note("invariant", f"No item's {kinds} is shown to differ between environments.")
    if len(found.own) < len(found.environments):
        own = (
            f"Of {len(found.environments):,} environments only {len(found.own)} got"
            if found.own
            else "No environment got"
        )
        yield note(
            "loadings-not-compared",
            f"{own} a fit of its own, which takes {fewest_rows(len(items)):,} rows. So the fit"
            " indices are of all together, and other loadings are tested only for a reversal.",
        )


def _comparability(found: Measurement) -> Iterator[Note]:
    differs = found.differs_in_loading | found.invariance.intercepts.departs
    doubtful = []
    for latent, children in found.children.items():
        own = differs[:, np.isin(found.pattern.items, list(children))]
        doubtful += [latent] * bool(own.size and 2 * own.sum(axis=1).max() >= own.shape[1])
    if doubtful:
        yield warning(
            "not-comparable",
            f"In some environment half or more of the items of {listed(doubtful)} differ. The data"
            " cannot tell which of them do, so do not compare environments on those scores.",
            doubtful,
        )


def _means(found: Measurement) -> Iterator[Note]:
    cases = []
    for latent, means, errors in zip(
        found.pattern.factors, *(x.T for x in found.invariance.latent_means), strict=True
    ):
        if np.isfinite(means).sum() > 1:
            low, high = (
                np.nanargmin(means + _MEANS_Z * errors),
                np.nanargmax(means - _MEANS_Z * errors),
            )
            if (gap := means[high] - means[low]) > _MEANS_Z * math.hypot(errors[low], errors[high]):
                first, second = (quoted(found.environments[x]) for x in (high, low))
                name = quoted(found.pattern.name(latent))
                cases.append((-gap, f"{name} {gap:.2f} higher in {first} than in {second}"))
    if cases:
        texts = abridged([text for _, text in sorted(cases)], "; ", _MOST_CASES)
        yield note("latent-means", f"The latents' means differ, in standard deviations: {texts}.")


def strongest_items(found: Measurement) -> Note:
    omegas = found.omegas()
    cases = [
        f"{quoted(latent)} has {listed(own)}"
        + (f" (omega {omegas[latent]:.2f})" if latent in omegas else "")
        for latent, own in found.strongest.items()
    ]
    return note(
        "strongest-items",
        f"Strongest children: {abridged(cases, '; ')}.",
    )
