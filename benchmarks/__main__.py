"""Print the figures of docs/benchmarks.md as Markdown tables."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks import accuracy, real_data, speed
from benchmarks.tables import Rows, print_table


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parts: dict[str, Callable[[], Rows]] = {
        "paper": accuracy.paper_worlds,
        "shifts": accuracy.kinds_of_shift,
        "invariance": accuracy.invariance,
        "published": accuracy.published_method,
        "real": lambda: real_data.real_data(options.data),
        "authors": lambda: real_data.authors_data(options.data),
        "flop": speed.against_flop,
        "dagma": speed.against_dagma,
        "start": speed.start_up,
    }
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; default: all")
    options = parser.parse_args()
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"no part is named {', '.join(sorted(unknown))}")

    os.environ["TQDM_DISABLE"] = "1"  # dagma's progress bar
    for name in options.parts or parts:
        if name in ("real", "authors") and options.data is None:
            print(f"Skipped {name}: it needs --data.", file=sys.stderr)
        else:
            print_table(name, parts[name]())


main()
