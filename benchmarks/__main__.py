"""Measure the figures of the docs, print them, and write them into docs/benchmarks.md."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks import (
    accuracy,
    against_peers,
    assumptions,
    changes,
    confounders,
    directions,
    effects,
    false_edges,
    identified,
    images,
    latent,
    latent_speed,
    levels,
    misleading,
    mixed,
    mlp,
    mlp_speed,
    networks,
    panels,
    plots,
    questionnaires,
    questions_speed,
    real_data,
    root_causes,
    scale,
    series,
    series_scale,
    simulations,
    speed,
)
from benchmarks.checkpoints import checkpoint, resuming
from benchmarks.pages import PAGE, update_page
from benchmarks.tables import Rows, markdown_lines

SIMULATED: dict[str, Callable[[], Rows]] = {
    "peers": against_peers.linear,
    "studies": against_peers.linear_studies,
    "paper": accuracy.paper_protocol,
    "shifts": accuracy.kinds_of_shift,
    "invariance": accuracy.invariance,
    "published": accuracy.published_method,
    "flop": speed.against_flop,
    "start": speed.start_up,
    "long": scale.long_tables,
    "wide": scale.wide_tables,
    "widest": scale.widest_table,
    "environments": scale.many_environments,
    "time-limit": scale.time_limits,
    "directions": directions.directions,
    "identified-simulated": identified.simulated,
    "identified-sites": identified.unlike_sites,
    "support": directions.support,
    "support-speed": directions.speed,
    "changes": changes.planted_shifts,
    "changes-level": changes.invariance_level,
    "levels": levels.of_discover,
    "levels-evaluate": levels.of_evaluate,
    "levels-evaluate-mlp": partial(levels.of_evaluate, "mlp"),
    "intervals": levels.coverage,
    "misleading": misleading.faults_and_flags,
    "faults-found": misleading.faults_found,
    "false-alarms": misleading.false_alarms,
    "false-edges": false_edges.hard_cases,
    "assumptions": assumptions.violations,
    "confounders": confounders.accuracy,
    "confounder-peers": confounders.against_peers,
    "screen": confounders.screens,
    "mixed": mixed.accuracy,
    "mixed-speed": mixed.speed,
    "series": series.accuracy,
    "series-scale": series_scale.by_size,
    "panels": panels.accuracy,
    "cohort": panels.cohort,
    "effects": effects.coverage,
    "root-causes": root_causes.planted_changes,
    "questions-speed": questions_speed.by_size,
    "mlp-peers": against_peers.nonlinear,
    "mlp-studies": against_peers.nonlinear_studies,
    "mlp-paper": mlp.paper_protocol,
    "mlp-penalty": mlp.penalty,
    "mlp-published": mlp.published_method,
    "mlp-speed": mlp_speed.by_size,
    "mlp-dagma": mlp_speed.against_dagma,
    "latent-shapes": latent.by_shape,
    "latent-other": latent.other_scenarios,
    "latent-peers": latent.against_peers,
    "latent-speed": latent_speed.by_size,
    "latent-correlated": questionnaires.correlated_latents,
    "item-invariance": questionnaires.invariance,
    "item-speed": questionnaires.by_size,
}
PUBLIC: dict[str, Callable[[Path], Rows]] = {
    "real": real_data.real_data,
    "ordered": identified.ordered_tables,
    "identified-real": identified.known_graphs,
    "authors": real_data.authors_data,
    "confounder-real": confounders.public_data,
    "changes-real": changes.chamber_targets,
    "networks": networks.against_bnlearn,
    "real-series": series.public_data,
    "real-null": series.made_null,
    "effects-real": effects.public_data,
    "tennessee": root_causes.tennessee,
    "mlp-real": mlp.real_data,
    "mlp-authors": mlp.authors_data,
    "mlp-mnist": mlp.colored_mnist,
    "latent-real": latent.public_data,
    "lavaan": questionnaires.beside_lavaan,
    "images": images.by_method,
}
PLOTS = {"peers": plots.sizes, "studies": plots.studies}

QUICK_PARTS = ("peers", "shifts", "directions", "changes", "mlp-speed", "latent-shapes", "authors")
QUICK_ROWS = 2


def main() -> None:
    options = _parse()
    simulations.scope.quick, simulations.scope.first_seed = options.quick, options.first_seed
    writes_page = simulations.scope == simulations.Scope()
    parts = SIMULATED | {name: partial(part, options.data) for name, part in PUBLIC.items()}
    with resuming(options.parts, options.data):
        for name in options.parts or (QUICK_PARTS if options.quick else parts):
            if name in PUBLIC and options.data is None:
                print(f"Skipped {name}: it needs --data.", file=sys.stderr)
                continue
            print(f"## {name}\n")
            table = _measure(name, islice(parts[name](), 1 + QUICK_ROWS if options.quick else None))
            if writes_page:
                update_page(name, "".join(f"{line}\n" for line in markdown_lines(table)))
                if name in PLOTS:
                    PAGE.with_name(f"benchmark-{name}.svg").write_text(PLOTS[name](table), "utf-8")


def _measure(name: str, rows: Rows) -> list[list[object]]:
    """A row is printed as soon as it is known, since it can take minutes."""
    table: list[list[object]] = []
    printed = 0

    def show(rows: list[list[object]]) -> None:
        nonlocal printed
        lines = markdown_lines(rows)
        print(*lines[printed:], sep="\n", flush=True)
        printed = len(lines)

    def work() -> list[list[object]]:
        for row in rows:
            table.append(row)
            show(table)
        return table

    show(whole := checkpoint(name, work))
    return whole


def _parse() -> argparse.Namespace:
    names = [*SIMULATED, *PUBLIC]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(names)}; default: all")
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument(
        "--quick", action="store_true", help="one seed, two rows a table, and no page written"
    )
    parser.add_argument(
        "--first-seed",
        type=int,
        default=simulations.Scope.first_seed,
        help="0 gives the seeds for tuning, and writes no page",
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - set(names):
        parser.error(f"no part is named {', '.join(sorted(unknown))}")
    return options


if __name__ == "__main__":
    main()
