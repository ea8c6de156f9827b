"""Print the made-up table `sample_data/greenhouse.csv`, or with --later that of a later season."""

import argparse

import numpy as np
import pandas as pd

HOUSES = np.repeat(["north", "east", "south", "west"], 150)


def table(later: bool = False) -> pd.DataFrame:
    """In the later season a pipe leaks in the south house, whose soil is then drier."""
    rng = np.random.default_rng(int(later))

    def noise(deviation: float) -> np.ndarray:
        return rng.normal(0, deviation, len(HOUSES))

    sunlight = 8 + noise(1.5)
    watering = 3 + 1.0 * (HOUSES == "east") + noise(0.5)
    temperature = 12 + 1.2 * sunlight + noise(1.5)
    moisture = 45 + 6 * watering - temperature + noise(3) - 9 * later * (HOUSES == "south")
    pests = 4 + 1.5 * temperature - 10 * (HOUSES == "west") + noise(4)
    height = 20 + 4 * sunlight + 1.5 * moisture + noise(6)
    harvest = 900 + 9 * height - 14 * pests + noise(90)
    sensor_failed = rng.random(len(HOUSES)) < 0.03
    columns = {
        "plant": np.arange(1, len(HOUSES) + 1),
        "house": HOUSES,
        "sunlight": sunlight,
        "watering": watering,
        "temperature": temperature,
        "moisture": np.where(sensor_failed, -999, moisture),
        "pests": pests,
        "height": height,
        "harvest": harvest,
    }
    return pd.DataFrame(columns).round(1)[:: 3 if later else 1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m scripts.greenhouse", description=__doc__)
    parser.add_argument("--later", action="store_true")
    print(table(parser.parse_args().later).to_csv(index=False, lineterminator="\n"), end="")
