import contextlib
import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dicd_cli import InputError, load_graph, read_table, simulate
from dicd_cli.io.graphs import render_graph

NAMES = st.from_regex(r'[a-zé][a-z ,;|"\'#().]{0,6}[a-z]', fullmatch=True)
TITLES = st.lists(st.sampled_from(["", "Study 12", "# by me, today", "Made: 2024-01-31"]))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "file"


@given(
    names=st.lists(NAMES, min_size=3, max_size=6, unique=True),
    labels=st.lists(st.sampled_from(["NA", "01", "1", "1.10", "a,b", "x;y"]), min_size=1),
    titles=TITLES,
    delimiter=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    trailing=st.integers(0, 2),
    empty_rows=st.sets(st.integers(0, 23), max_size=4),
    zipped=st.booleans(),
)
def test_any_way_of_saving_gives_the_same_table(
    path,
    names,
    labels,
    titles,
    delimiter,
    mark,
    end,
    quoting,
    encoding,
    trailing,
    empty_rows,
    zipped,
):
    values = np.random.default_rng(len(titles)).normal(size=(24, len(names) - 1))
    sites, text = np.resize(labels, 24).tolist(), io.StringIO()
    text.writelines(title + end for title in titles)
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=quoting)
    writer.writerow(names + [""] * trailing)
    for number, (site, row) in enumerate(zip(sites, values.tolist(), strict=True)):
        writer.writerow([site, *(repr(x).replace(".", mark) for x in row), *[""] * trailing])
        if number in empty_rows:
            text.write(delimiter * (number % 3 * len(row)) + end)
    data = text.getvalue().encode(encoding)
    path.write_bytes(gzip.compress(data) if zipped else data)

    dataset = read_table(path, names[0], encoding=None if "utf-8" in encoding else encoding)
    assert dataset.columns == tuple(names[1:])
    np.testing.assert_array_equal(dataset.values, values)
    assert [dataset.environments[place].name for place in dataset.environment_of_row] == sites


SIMULATION = simulate(variables=3, environments=2, rows=12)
FILES = {
    "csv": SIMULATION.data.to_csv(index=False).encode(),
    "gzip": gzip.compress(SIMULATION.data.to_csv(index=False).encode()),
    "parquet": SIMULATION.data.to_parquet(),
    **{
        format: render_graph(SIMULATION.graph, format).encode()
        for format in ("adjacency", "edges", "graphml", "dot", "json")
    },
}


@pytest.mark.parametrize("format", FILES)
@given(place=st.floats(0, 1), cut=st.integers(0, 40) | st.just(10**6), junk=st.binary(max_size=3))
def test_a_damaged_file_is_read_soundly_or_refused(path, format, place, cut, junk):
    data = FILES[format]
    start = int(place * len(data))
    path.write_bytes(data[:start] + junk + data[start + cut :])
    with contextlib.suppress(InputError):
        if format in ("csv", "gzip", "parquet"):
            assert np.isfinite(read_table(path, "site").moments.covariances).all()
        else:
            graph = load_graph(path)
            assert {edge.source for edge in graph.edges} <= set(graph.nodes)
