"""The scores of every row of a table, from a run's factor model or image model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import TableOptions
from dicd_cli.data.schema import Variable
from dicd_cli.deadlines import check_deadline
from dicd_cli.errors import InputError
from dicd_cli.io.scores import ENVIRONMENT, ROW
from dicd_cli.io.tables.responses import ResponseReader, Responses
from dicd_cli.io.tables.sources import OpenTable
from dicd_cli.model.factors.scores import Scorer
from dicd_cli.model.images import ImageModel
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import LATENT_PREFIX, abridged, counted, listed, quoted

if TYPE_CHECKING:
    import pandas as pd

ScoringModel = Scorer | ImageModel

_FAR = 8  # standard deviations

# Of the pixels' range: new ones may exceed it by this share, and must fill as much.
_OFF_SCALE = 0.2
_PATTERN_SPREAD = 0.05  # A flatter mean image cannot show that others are inverted.

_ID = "id"  # for an identifier whose own name is taken


class Scored(NamedTuple):
    """Both are indexed by the rows' places. Only `scores` has the lines of bare separators."""

    labels: pd.DataFrame
    scores: pd.DataFrame
    identifier: str | None  # the table's column
    notes: list[Note]


def score_table(
    model: ScoringModel | None,
    table: OpenTable,
    env_col: str | None,
    options: TableOptions,
    identifier: str | None = None,
) -> Scored:
    """In one pass, which keeps only the scores. With no model there are no latents."""
    reader = ResponseReader.of(table, _variables(model), env_col, options, identifier)
    parts: list[pd.DataFrame] = []
    far, borrowed = Counter[str](), Counter[str]()
    notes: list[Note] = []
    for batch in reader:
        check_deadline()
        if isinstance(model, Scorer):
            known_as, places = match_environments(batch.environments, model.environments)
            _rescale(model, batch, known_as)
            readings = model.readings_of(batch.cells, places[batch.environment_of_row])
            _count_doubts(model, readings, far, borrowed)
        elif model and not parts:
            notes += _other_scale(model, batch.cells)
        parts.append(_scored(model, batch))
    if not parts:
        raise InputError(f"There are no rows in {table.label}.")
    labels, scores = _joined(parts, reader.rows, reader.identifier)
    notes += _notes(model, reader, scores.loc[labels.index], labels[ENVIRONMENT]) if model else ()
    return Scored(labels, scores, reader.identifier, [*notes, *_doubt_notes(+far, +borrowed)])


def score_dataset(model: ScoringModel | None, dataset: Dataset) -> Scored:
    """The model was fitted on it. A row that it lacks gets no scores."""
    cells = dataset.cells[:, [dataset.columns.index(each.name) for each in _variables(model)]]
    names = [each.name for each in dataset.environments]
    part = _scored(model, Responses(dataset.places, cells, names, dataset.environment_of_row, None))
    return Scored(*_joined([part], dataset.source_rows, None), None, [])


def _variables(model: ScoringModel | None) -> Sequence[Variable]:
    if isinstance(model, ImageModel):
        return [Variable(name, "continuous", (), (name,)) for name in model.columns]
    return model.variables if model else ()


def match_environments(
    names: Sequence[str | None], fitted: Sequence[str]
) -> tuple[list[str], Places]:
    """For each environment of a new table, its name in a run and its place there, or -1.

    A lone environment is the only norm there is, whatever the new ones are called.
    """
    known_as = [fitted[0] if len(fitted) == 1 else name or "" for name in names]
    places = {name: place for place, name in enumerate(fitted)}
    return known_as, np.array([places.get(name, -1) for name in known_as])


def _count_doubts(
    model: Scorer, readings: Floats, far: Counter[str], borrowed: Counter[str]
) -> None:
    """By item, the values that are far out. By latent, the scored rows that lack all its items."""
    names, is_seen = [each.name for each in model.variables], ~np.isnan(readings)
    is_far = (np.abs(readings) > _FAR) & [not each.levels for each in model.variables]
    far.update(dict(zip(names, is_far.sum(axis=0).tolist(), strict=True)))
    for latent, items in model.children.items():
        borrowed[latent] += int(
            (is_seen.any(axis=1) & ~is_seen[:, np.isin(names, items)].any(axis=1)).sum()
        )


def _doubt_notes(far: Counter[str], borrowed: Counter[str]) -> Iterator[Note]:
    if far:
        yield warning(
            "far-values",
            f"Over {_FAR} standard deviations from the run's mean, which distorts the scores:"
            f" {counted(far.total(), 'value')} of {listed(far)}. Name any code in --na.",
            far,
        )
    if cases := [f"{quoted(name)} in {counted(rows, 'row')}" for name, rows in borrowed.items()]:
        message = "With none of its own items, a latent's score comes from the other latents"
        yield note("borrowed-scores", f"{message}: {abridged(cases)}.", borrowed)


def _other_scale(model: ImageModel, cells: Floats) -> Iterator[Note]:
    """Pixels beyond the run's limits are clipped, so another scale would go unseen."""
    if not (is_seen := ~np.isnan(cells)).any():
        return
    (low, high), (least, most) = np.quantile(cells[is_seen], [0.001, 0.999]), model.limits
    shares = np.array([low - least, most - high]) / (most - least)  # of the range, left unused
    pattern = (model.mean_image - model.mean_image.mean()) * is_seen
    is_inverted = (
        np.nansum(pattern * (cells - np.nanmean(cells))) < 0 and pattern.std() > _PATTERN_SPREAD
    )
    if shares.min() < -_OFF_SCALE or shares.sum() > 1 - _OFF_SCALE:
        fault = f"run from {low:.4g} to {high:.4g}, and the run's from {least:.4g} to {most:.4g}"
    elif is_inverted:
        fault = "are high where the run's are low, as if inverted"
    else:
        return
    yield warning("other-scale", f"These pixels {fault}. Scores need the run's scale.")


def _rescale(model: Scorer, batch: Responses, known_as: Sequence[str]) -> None:
    columns = dict(zip((each.name for each in model.variables), batch.cells.T, strict=True))
    for each in model.rescalings:
        columns[each.column][:] = each(columns[each.column], batch.environment_of_row, known_as)


def _scored(model: ScoringModel | None, batch: Responses) -> pd.DataFrame:
    """By the rows' places: the latents, the environment and the identifier."""
    import pandas as pd

    if isinstance(model, Scorer):
        places = match_environments(batch.environments, model.environments)[1]
        scores = model.scores(batch.cells, places[batch.environment_of_row])
    else:
        scores = model.scores(batch.cells) if model else batch.cells
    part = pd.DataFrame(scores, batch.places, list(model.latents if model else ()))
    part[ENVIRONMENT] = np.array(batch.environments, object)[batch.environment_of_row]
    part[_ID] = None if batch.identifiers is None else batch.identifiers.to_pylist()
    return part


def _joined(
    parts: Sequence[pd.DataFrame], rows: int, identifier: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The labels and the scores."""
    import pandas as pd

    scores = pd.concat(parts).sort_index()
    labels = pd.DataFrame({ROW: scores.index + 1}, scores.index)
    identifiers = scores.pop(_ID)
    if identifier is not None:
        is_taken = identifier in ("", ROW, ENVIRONMENT) or identifier.startswith(LATENT_PREFIX)
        labels[_ID if is_taken else identifier] = identifiers.astype("string")
    labels[ENVIRONMENT] = scores.pop(ENVIRONMENT).astype("string")
    return labels, scores.reindex(range(rows))


def _notes(
    model: ScoringModel, reader: ResponseReader, scores: pd.DataFrame, sites: pd.Series
) -> Iterator[Note]:
    if absent := [each.name for each in reader.variables if each.name not in reader.spelling]:
        message = f"The table lacks {listed(absent)}, so the scores rest on the other columns."
        yield warning("absent-columns", message, absent)
    if unknown := {name: own for name, own in reader.unknown.items() if own}:
        cases = abridged(
            [f"{listed(own)} in {quoted(name)}" for name, own in unknown.items()], "; "
        )
        message = f"Read as gaps, since the run had no such values: {cases}."
        yield warning("unknown-values", message, unknown)
    if empty := int(scores.isna().all(axis=1).sum()):
        yield note(
            "unscored-rows", f"No scores for {counted(empty, 'row')} with no value to go by."
        )
    if isinstance(model, Scorer) and len(model.environments) > 1:
        unseen = [name for name in sites.dropna().unique() if name not in model.environments]
        if unseen and (names := model.corrected):
            yield warning(
                "new-environment",
                f"The run has no environment {listed(unseen)}. So nothing is corrected there for"
                f" {listed(names)}, in which its environments differ. If the rows are from one of"
                " those, name it in a column, and give that to --env-col.",
                names,
            )
