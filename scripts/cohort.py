"""Print the made-up table `sample_data/cohort.csv`, that of a later year, or their true graph."""

import argparse

import numpy as np
import pandas as pd

SITES = np.repeat(["Avon", "Clyde", "Humber", "Tyne"], [450, 400, 350, 300])

CAUSES = {
    "occupation": ["sex"],
    "smoker": ["occupation"],
    "activity": ["age", "occupation"],
    "bmi": ["sex", "activity"],
    "ldl": ["bmi"],
    "sbp": ["age", "smoker", "bmi"],
    "treated": ["sbp"],
    "visits": ["age", "treated"],
    "stroke": ["smoker", "sbp", "treated"],
}


def table(later: bool = False) -> pd.DataFrame:
    """In the later year blood pressure is higher at Clyde, so it has more treatment and strokes."""
    rng, rows = np.random.default_rng(int(later)), len(SITES)

    def noise(deviation: float) -> np.ndarray:
        return rng.normal(0, deviation, rows)

    def level(log_odds: np.ndarray, *thresholds: float) -> np.ndarray:
        """A cumulative logit. With one threshold it is a logistic."""
        return np.searchsorted(thresholds, log_odds + rng.logistic(size=rows))

    age = np.round(30 + 6 * (SITES == "Tyne") + 60 * rng.beta(4, 4, rows))
    male = rng.random(rows) < 0.5
    # The log odds of office, manual and care work.
    jobs = np.where(male[:, None], [0, 0.3, -1.2], [0, -1.2, -0.1])
    occupation = (jobs + rng.gumbel(size=jobs.shape)).argmax(axis=1)
    smoker = level(np.array([0, 1.4, 0.6])[occupation] + 0.9 * (SITES == "Clyde"), 1.7)
    activity = level(np.array([0, 1.5, 0.9])[occupation] - 0.07 * (age - 62), -0.3, 1.7)
    bmi = 28 + 1.8 * male - 2 * activity + 1.5 * (SITES == "Humber") + noise(3)
    ldl = 3.4 + 0.1 * (bmi - 27) + noise(0.7)
    sbp = 134 + 0.7 * (age - 62) + 8 * smoker + 1.6 * (bmi - 27) + noise(11)
    sbp += 15 * later * (SITES == "Clyde")
    treated = level(0.07 * (sbp - 140) + 1.2 * (SITES == "Avon"), 0.6)
    usual_visits = np.exp(0.6 + 0.025 * (age - 62) + 0.7 * treated)
    visits = rng.negative_binomial(4, 4 / (4 + usual_visits))
    stroke = level(1.1 * smoker + 0.07 * (sbp - 140) - 1.3 * treated, 1.6)

    answers = np.array(["no", "yes"])
    columns = {
        "patient_id": [f"P{number + later * rows:04}" for number in range(1, rows + 1)],
        "site": SITES,
        "age": age.astype(int),
        "sex": np.where(male, "male", "female"),
        "occupation": np.array(["office", "manual", "care"])[occupation],
        "smoker": smoker,
        "activity": np.array(["low", "medium", "high"])[activity],
        "bmi": bmi.round(1),
        "ldl": ldl.round(2),
        "sbp": pd.array(sbp.round(), "Int64"),
        "treated": answers[treated],
        "visits": visits,
        "stroke": answers[stroke],
    }
    gaps = {
        "activity": rng.random(rows) < 0.08,
        "bmi": rng.random(rows) < 0.1,
        "sbp": level(-0.1 * (age - 62), 2.2) == 1,  # The young are measured less often.
        "ldl": SITES == "Humber",
    }
    data = pd.DataFrame(columns)
    return data.assign(**{name: data[name].mask(empty) for name, empty in gaps.items()})


def truth() -> pd.DataFrame:
    edges = [(cause, effect) for effect, causes in CAUSES.items() for cause in causes]
    return pd.DataFrame(edges, columns=["source", "target"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m scripts.cohort", description=__doc__)
    parser.add_argument("--later", action="store_true")
    parser.add_argument("--truth", action="store_true")
    flags = parser.parse_args()
    shown = truth() if flags.truth else table(flags.later)
    print(shown.to_csv(index=False, lineterminator="\n"), end="")
