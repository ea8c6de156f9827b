"""The made-up questionnaire of the guide. `make docs` writes it to sample_data/survey.csv.

Three traits have four items each, rated from 1 to 5. `calm4` and `drive3` are reverse-keyed. The
south is more driven, and its translation of `warm2` is easier to agree with.
"""

import sys

import numpy as np
import pandas as pd

ROWS = 500  # in each region
LOADINGS = {
    "calm": (0.8, 0.75, 0.7, -0.6),
    "warm": (0.75, 0.7, 0.65, 0.55),
    "drive": (0.8, 0.65, -0.7, 0.6),
}


def table() -> pd.DataFrame:
    rng, is_south = np.random.default_rng(0), np.arange(2 * ROWS) >= ROWS
    general = rng.normal(size=2 * ROWS)
    found = pd.DataFrame({"respondent": [f"R{row:04}" for row in range(1, 2 * ROWS + 1)]})
    found["region"] = np.where(is_south, "south", "north")
    for trait, loadings in LOADINGS.items():
        level = (
            0.6 * general + 0.8 * rng.normal(size=2 * ROWS) + 0.4 * is_south * (trait == "drive")
        )
        for number, loading in enumerate(loadings, 1):
            response = loading * level + (1 - loading**2) ** 0.5 * rng.normal(size=2 * ROWS)
            response += 0.5 * is_south * (f"{trait}{number}" == "warm2")
            ratings = pd.Series(np.digitize(response, [-1.4, -0.5, 0.4, 1.3]) + 1, dtype="Int64")
            found[f"{trait}{number}"] = ratings.mask(rng.random(2 * ROWS) < 0.02)
    return found


if __name__ == "__main__":
    table().to_csv(sys.stdout, index=False, lineterminator="\n")
