"""Print the figures of the benchmark pages as Markdown tables."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks import (
    accuracy,
    arrows,
    changes,
    false_edges,
    latent,
    latent_speed,
    misleading,
    mlp,
    mlp_speed,
    real_data,
    speed,
)
from benchmarks.tables import Rows, print_table


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parts: dict[str, Callable[[], Rows]] = {
        "paper": accuracy.paper_worlds,
        "shifts": accuracy.kinds_of_shift,
        "invariance": accuracy.invariance,
        "published": accuracy.published_method,
        "misleading": misleading.faults_and_flags,
        "false-alarms": misleading.false_alarms,
        "real": lambda: real_data.real_data(options.data),
        "authors": lambda: real_data.authors_data(options.data),
        "flop": speed.against_flop,
        "dagma": speed.against_dagma,
        "start": speed.start_up,
        "directions": arrows.directions,
        "support": arrows.support,
        "support-speed": arrows.speed,
        "changes": changes.planted_shifts,
        "changes-real": lambda: changes.chamber_targets(options.data),
        "changes-level": changes.invariance_level,
        "false-edges": false_edges.temptations,
        "mlp-paper": mlp.paper_worlds,
        "mlp-penalty": mlp.penalty,
        "mlp-published": mlp.published_method,
        "mlp-real": lambda: mlp.real_data(options.data),
        "mlp-authors": lambda: mlp.authors_data(options.data),
        "mlp-mnist": lambda: mlp.colored_mnist(options.data),
        "mlp-speed": mlp_speed.by_size,
        "mlp-dagma": mlp_speed.against_dagma,
        "latent-shapes": latent.by_shape,
        "latent-worlds": latent.other_worlds,
        "latent-real": lambda: latent.public_data(options.data),
        "latent-peers": latent.against_peers,
        "latent-speed": latent_speed.by_size,
    }
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; default: all")
    options = parser.parse_args()
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"no part is named {', '.join(sorted(unknown))}")

    os.environ["TQDM_DISABLE"] = "1"  # dagma's progress bar
    for name in options.parts or parts:
        if name.endswith(("real", "authors", "mnist")) and options.data is None:
            print(f"Skipped {name}: it needs --data.", file=sys.stderr)
        else:
            print_table(name, parts[name]())


if __name__ == "__main__":
    main()
