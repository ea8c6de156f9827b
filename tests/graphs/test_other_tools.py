import networkx as nx
import pandas as pd
import pytest

from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge
from dicd_cli.io.graphs import parse_graph
from dicd_cli.io.loading import load_graph

CHAIN = pd.DataFrame([[0, 1, 0], [0, 0, 1], [0, 0, 0]], index=list("abc"), columns=list("abc"))

IGRAPH_GRAPHML = """<?xml version="1.0" encoding="UTF-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
  <key id="v_name" for="node" attr.name="name" attr.type="string"/>
  <graph id="G" edgedefault="directed">
    <node id="n0"><data key="v_name">a</data></node>
    <node id="n1"><data key="v_name">b</data></node>
    <node id="n2"><data key="v_name">c</data></node>
    <edge source="n0" target="n1"/><edge source="n1" target="n2"/>
  </graph>
</graphml>"""


def parse(text):
    return parse_graph(text.encode(), "the file")


def drawn(text):
    return {f"{e.source}{'>' if e.directed else '-'}{e.target}" for e in parse(text).edges}


def graphml(body):
    return f"<graphml><graph edgedefault='directed'>{body}</graph></graphml>"


@pytest.mark.parametrize(
    "text",
    [
        CHAIN.to_csv(),
        CHAIN.to_csv(index=False),
        CHAIN.to_csv(index_label="source"),
        CHAIN.to_csv(sep=";", lineterminator="\r\n"),
        CHAIN.reset_index(drop=True).to_csv(),
        CHAIN.loc[["c", "a", "b"]].to_csv(),
        CHAIN.astype(bool).to_csv(),
        CHAIN.astype(float).to_csv(),
        '"","a","b","c"\n"a",FALSE,TRUE,FALSE\n"b",FALSE,FALSE,TRUE\n"c",FALSE,FALSE,FALSE\n',
        '"","a","b","c"\n"1",0,1,0\n"2",0,0,1\n"3",0,0,0\n',
        '"","from","to"\n"1","a","b"\n"2","b","c"\n',
        "\ufeffEffect\tnote\tCAUSE\nb\tx\ta\nc\t\tb\n",
        "source,target,weight\na,b,1\na,b,1\na,c,0\nb,c,NA\n",
        "\n".join(nx.generate_graphml(nx.DiGraph([("a", "b"), ("b", "c")]))),
        IGRAPH_GRAPHML,
        "digraph{a->b->c}",
        '// one\n/* two */\n# three\nstrict digraph "my, graph" { a:n -> b; c -> b [dir=back] }',
        "digraph G { node [shape=box]; rankdir=LR; subgraph cluster_x { a -> b } {b} -> {c} }",
        "digraph { 0 [name=a]; 1 [name=b]; 2 [name=c]; 0 -> 1; 1 -> 2 }",
        'digraph { node [label="\\N"]; x [label=a]; x -> b -> c; c -> x [style=invis] }',
        "digraph { edge [dir=both, arrowtail=none, arrowhead=normal]; a -> b; b -> c }",
    ],
)
def test_a_chain_as_other_tools_write_it(text):
    assert drawn(text) == {"a>b", "b>c"}
    assert sorted(parse(text).nodes) == ["a", "b", "c"]


@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c\na,0,1,0\nb,1,0,1\nc,0,0,0\n",
        ",a,b,c\na,0,2,0\nb,2,0,1\nc,0,0,0\n",
        "from,to\na,b\nb,a\nb,c\n",
        "Source,Target,Type\na,b,Undirected\nb,c,Directed\n",
        "digraph { a -> b [dir=none]; b -> c }",
        "digraph { { edge [dir=none]; a -> b } b -> c }",
        "graph { a -- b; b -- c [dir=forward] }",
        graphml(
            "<node id='a'/><node id='b'/><node id='c'/>"
            "<edge source='a' target='b' directed='false'/><edge source='b' target='c'/>"
        ),
    ],
)
def test_undirected_edges(text):
    assert parse(text).edges == (Edge("a", "b", directed=False), Edge("b", "c"))


def test_a_strength_on_another_scale_is_dropped():
    assert parse("from,to,strength\na,b,-31.2\n").edges == (Edge("a", "b"),)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("0,1,0\n0,0,1\n0,0,0\n", "it has no names"),
        ("a,b\nb,c\nc,d\n", "header `source,target`"),
        ("a,b,0.5\nb,c,0.1\n", "header `source,target`"),
        ("x,y\n1.5,2\n3,4\n5,6\n", "data table"),
        ("x,y\n0,2\n3,4\n", "data table"),
        (",a,b\na,1,0.3\nb,0.3,1\n", "correlation matrix"),
        (",a,b\na,0,NaN\nb,0,0\n", "row 'a', column 'b' is 'NaN'"),
        (",a,b\na,0,1\nb,,0\n", "row 'b', column 'a' is ''"),
        (",a,a\na,0,1\na,0,0\n", "more than one node is named 'a'"),
        (",a,b\na,0,1\nc,0,0\n", "no row is named 'b'"),
        (",a,b\na,0,-1\nb,1,0\n", "causal-learn"),
        (",a,b\na,0,2\nb,3,0\n", "pcalg"),
        ("source,target\na,\n", "lacks an end"),
        ("source,target,Source\na,b,c\n", "more than one column is named 'source'"),
        ("source,target,weight\na,b,high\n", "weight of 'a' -> 'b' is 'high'"),
        ("PAR1\0PAR1", "Parquet"),
        ("<graphml><graph>", "not well-formed XML"),
        ("<?xml version='1.0'?><svg/>", "0 GraphML graphs"),
        (graphml("<node id='a'/><node id='a'/>"), "more than one node"),
        (graphml("<node id='a'/><edge source='a' target='b'/>"), "edges name 'b'"),
        (graphml("<hyperedge/>"), "hyperedges"),
        ("digraph {\n a -> ;\n}", "syntax error in line 2"),
        ("digraph { a -- b }", "dir=none"),
        ("digraph { 1a -> b }", "badly delimited"),
        ('digraph { "%3" -> b }', "Mend the DOT text"),
        ("digraph { a [label=x]; b [label=x] }", "more than one node is named 'x'"),
        ("digraph { a -> b [dir=both, arrowtail=odot] }", "circle"),
        ('{"nodes": [', "not valid JSON"),
        ('{"nodes": [1], "edges": []}', "names as text"),
        ('{"nodes": ["a"], "edges": [{"source": "a"}]}', "needs a `source` and a `target`"),
        ('{"format_version": 2}', "Upgrade dicd"),
        ('{"format_version": 1, "files": {}}', "Name the run's folder"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause_and_no_other_output(text, cause, capfd):
    with pytest.raises(InputError, match="Cannot read the file") as refusal:
        parse(text)
    assert cause in str(refusal.value)
    assert capfd.readouterr() == ("", "")


def test_public_truths_read_and_a_public_data_table_does_not(public_data):
    assert len(load_graph(public_data / "sachs" / "truth_20.csv").edges) == 20
    with pytest.raises(InputError, match="data table"):
        load_graph(public_data / "bfi" / "data.csv")
