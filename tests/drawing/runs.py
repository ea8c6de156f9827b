"""Made-up runs, with the files that the HTML report reads."""

import random
from dataclasses import dataclass

from dicd_cli.graph.graph import Graph
from dicd_cli.io.graphs.tabular import name_cell
from dicd_cli.io.run_folder import write_run
from dicd_cli.io.sheet import CONFOUNDERS, EFFECTS, SHIFTS, render_sheet

SHIFTS_HEADER = (
    "variable,environment,rows,shifted,mean,noise,mechanism,"
    "mean_shift,noise_ratio,mechanism_shift,mean_p,noise_p,mechanism_p\n"
)
EFFECTS_HEADER = "source,target,environment,rows,coefficient,standard_error,invariance_p\n"

ASSUMES = "no hidden common cause but those found"

HOSTILE = (
    "<script>",
    "</script><script>window.ran=1</script>",
    "=cmd()",
    '"onload="window.ran=1',
    "<img src=x onerror=window.ran=1>",
    "</svg></style></title>",
    "{{7*7}}&amp;<!--",
)


@dataclass
class Result:
    """What `plot` needs of the result of a fit."""

    graph: Graph
    report: dict
    others: dict

    def files(self):
        return {name: text.encode() for name, text in self.others.items()}

    def save(self, folder):
        write_run(folder, self.graph, self.report, self.files())
        return folder


def report_of(sites, model="linear", **more):
    return {
        "settings": {"model": model, "method": "refined", "env_col": "site"},
        "rows_used": 500 * len(sites),
        "rows_dropped": 0,
        "environments": [{"name": s, "rows_used": 500, "rows_dropped": 0} for s in sites],
        **more,
    }


def linear_run(graph, sites, **more):
    """About one pair in seven has a shifted mean, and one edge in twenty differs."""
    rng = random.Random(0)
    cells = [name_cell(site) for site in sites]
    shifts, effects = [SHIFTS_HEADER], [EFFECTS_HEADER]
    for name in map(name_cell, graph.nodes):
        for site in cells:
            flag = "true" if abs(size := rng.gauss(0, 1)) > 1.45 else "false"
            shifts.append(f"{name},{site},500,{flag},{flag},false,false,{size},1,,0.5,0.5,\n")
    for edge in graph.edges:
        ends, p = f"{name_cell(edge.source)},{name_cell(edge.target)}", rng.random()
        effects += [f"{ends},{s},500,{rng.gauss(edge.weight or 0, 0.1)},0.1,{p}\n" for s in cells]
    files = {SHIFTS: "".join(shifts), EFFECTS: "".join(effects)}
    return Result(graph, report_of(sites, **more), files)


def confounded_run(graph, children, sites="xyz"):
    """A hidden cause of each of `children`'s lists. The later in its list, the stronger the edge.

    Each is higher at the first site, and wider at the last.
    """
    names = [f"hidden:{number}" for number, _ in enumerate(children, 1)]
    causes = [
        {
            "name": name,
            "variables": list(own),
            "mean": dict.fromkeys(sites, -0.4) | {sites[0]: 0.8},
            "deviation": dict.fromkeys(sites, 0.6) | {sites[-1]: 1.2},
        }
        for name, own in zip(names, children, strict=True)
    ]
    rows = [
        (name, variable, place * (-1.0) ** place, place / (len(own) + 1))
        for name, own in zip(names, children, strict=True)
        for place, variable in enumerate(own, 1)
    ]
    header = ("confounder", "variable", "weight", "strength")
    section = {"searched": True, "count": len(causes), "causes": causes}
    run = linear_run(graph, sites, confounders=section, directions={"assumes": ASSUMES})
    run.others[CONFOUNDERS] = render_sheet({x: [r[i] for r in rows] for i, x in enumerate(header)})
    return run
