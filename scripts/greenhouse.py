"""Print the made-up table of the worked example, `sample_data/greenhouse.csv`."""

import numpy as np
import pandas as pd

HOUSES = np.repeat(["north", "east", "south", "west"], 150)


def table() -> pd.DataFrame:
    rng = np.random.default_rng(0)

    def noise(deviation: float) -> np.ndarray:
        return rng.normal(0, deviation, len(HOUSES))

    sunlight = 8 + noise(1.5)
    watering = 3 + 1.0 * (HOUSES == "east") + noise(0.5)
    temperature = 12 + 1.2 * sunlight + noise(1.5)
    moisture = 45 + 6 * watering - temperature + noise(3)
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
    return pd.DataFrame(columns).round(1)


if __name__ == "__main__":
    print(table().to_csv(index=False, lineterminator="\n"), end="")
