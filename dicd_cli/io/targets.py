"""The list of `--targets`: a table of environments and their targets, or a mapping."""

import os
from collections.abc import Mapping

from dicd_cli.data.identifiers import words_of
from dicd_cli.data.options import Dialect
from dicd_cli.data.selection import as_texts, composed, refuse_repeated_names
from dicd_cli.errors import InputError
from dicd_cli.files import is_stdin
from dicd_cli.graph.knowledge import TargetSource
from dicd_cli.graph.targets import TargetList, Targets
from dicd_cli.io.tables.cells import label_rows
from dicd_cli.io.tables.recoding import recoded
from dicd_cli.io.tables.sources import OpenTable, open_table
from dicd_cli.wording import listed, quoted

_ABSENT = ("NA", "N/A", "NaN", "nan")

_FORM = "Give it the header `environment,target`."


def read_targets(source: TargetSource, env_col: object) -> Targets:
    """An environment may have several rows, and one with an empty target has none."""
    if source in ("auto", "none"):
        return "auto" if source == "auto" else "none"
    if isinstance(source, Mapping):
        return TargetList(
            {composed(name): as_texts(own) for name, own in source.items()}, "`targets`"
        )
    if not os.path.lexists(source) and not is_stdin(source):
        raise InputError(f"--targets takes auto, none or a file, and there is no {quoted(source)}.")
    targets: dict[str, list[str]] = {}
    with open_table(source, Dialect()) as table:
        names = _choose_columns(table, ",".join(as_texts(env_col)))
        parts = recoded(table, names).parts
        for batch in (batch for part in parts for batch in part.batches(names)):
            columns = (label_rows({name: batch.columns[name]}, None, 0) for name in names)
            cells = ([labels[place] for place in places] for labels, places in columns)
            for environment, target in zip(*cells, strict=True):
                if environment:
                    own = targets.setdefault(environment, [])
                    own += [target] if target and target not in _ABSENT else []
                elif target:
                    raise InputError(
                        f"In {table.label}, the target {quoted(target)} has no environment. Name"
                        " one, or remove the row."
                    )
    return TargetList(targets, table.label)


def _choose_columns(table: OpenTable, env_col: str) -> tuple[str, str]:
    """Those of the environments and the targets. A name such as `target_gene` will do."""
    header = [name for name in table.header if name]
    refuse_repeated_names(header, table.label)
    targets = [name for name in header if name.casefold() in ("target", "targets")]
    targets += [name for name in header if "target" in words_of(name) and name != env_col]
    others = [name for name in header if name not in targets[:1]]
    if not (targets and others):
        raise InputError(
            f"--targets needs a column of environments and one of targets, and {table.label} has"
            f" {listed(header)}. {_FORM}"
        )
    if any(not set(header) <= {*part.names, *part.keys} for part in table.parts):
        raise InputError(f"The files of --targets differ in their columns. {_FORM}")
    named = (name for name in others if name.casefold() in (env_col.casefold(), "environment"))
    return next(named, others[0]), targets[0]
