"""The CSV file of scores: each row's number, identifier and environment, and then the latents."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.csv

from dicd_cli.files import decode
from dicd_cli.io.graphs.tabular import name_cell
from dicd_cli.io.tables.delimited import guard_formula, unguard_formula
from dicd_cli.wording import LATENT_PREFIX

if TYPE_CHECKING:
    import pandas as pd

ROW, ENVIRONMENT = "row", "environment"

_DECIMALS = 5


def render_scores(scores: pd.DataFrame) -> bytes:
    texts = {x: scores[x].map(guard_formula, na_action="ignore") for x in _text_columns(scores)}
    table = pa.Table.from_pandas(scores.round(_DECIMALS).assign(**texts), preserve_index=False)
    file = io.BytesIO()
    file.write(f"{','.join(map(name_cell, scores))}\n".encode())
    pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
    return file.getvalue()


def read_labels(data: bytes, label: str) -> pd.DataFrame:
    """The columns before the latents, by the rows' places."""
    import pandas as pd

    labels = pd.read_csv(
        io.StringIO(decode(data, label)),
        usecols=lambda name: not name.startswith(LATENT_PREFIX),
        dtype=str,
        keep_default_na=False,
        na_values="",
    ).rename(columns=unguard_formula)
    texts = {x: labels[x].map(unguard_formula, na_action="ignore") for x in _text_columns(labels)}
    labels = labels.assign(**texts).astype(dict.fromkeys(texts, "string") | {ROW: int})
    return labels.set_axis(labels[ROW].to_numpy() - 1)


def _text_columns(scores: pd.DataFrame) -> list[str]:
    return [name for name in scores if name != ROW and not name.startswith(LATENT_PREFIX)]
