import networkx as nx
import pandas as pd
import pytest

from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge
from dicd_cli.io.graphs import parse_graph, render_graph
from dicd_cli.io.graphs.fields import mark_of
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

TETRAD = """Graph Nodes:
a;b;c

Graph Edges:
1. a --> b dd nl
2. b --> c [b --> c]:0.7000;[no edge]:0.2000;[b <-- c]:0.1000;[edge]:0.8000

Graph Attributes:
Score: -12.500000

Graph Node Attributes:
Score: [a: 1.5]


Ambiguous triples (i.e. list of triples for which there is ambiguous data):
<a, b, c>
"""

BNLEARN = """
  Bayesian network learned via Score-based methods

  model:
   [a][b|a]
   [c|b]
  nodes:                                 3
  arcs:                                  2
"""

YED_GML = """Creator\t"yFiles"
Version\t"2.17"
graph
[
  directed 1
  node [ id 0 label "a" ] node [ id 1 label "b" gid 3 ] node [ id 2 label "c" ]
  node [ id 3 label "Group" isGroup 1 ]
  edge [ source 0 target 1 graphics [ targetArrow "standard" ] ]
  edge [ source 2 target 1 graphics [ sourceArrow "standard" ] ]
]"""


def yed(*edges):
    """Over a, b and c, with b in a group."""

    def node(id, name, inner=""):
        shape = f"<y:ShapeNode><y:NodeLabel>{name}<y:LabelModel/></y:NodeLabel></y:ShapeNode>"
        return f"<node id='{id}'><data key='d0'>{shape}</data>{inner}</node>"

    body = node("n0", "a") + node("n1", "Group", f"<graph>{node('n1::n0', 'b')}</graph>")
    body += node("n2", "c") + "".join(
        f"<edge source='{a}' target='{b}'><data key='d1'><y:PolyLineEdge>"
        f"<y:Arrows source='{tail}' target='{head}'/></y:PolyLineEdge></data></edge>"
        for a, b, tail, head in edges
    )
    return graphml(body).replace("<graphml", "<graphml xmlns:y='urn:y'")


def marks(text):
    return [f"{edge.source} {mark_of(edge)} {edge.target}" for edge in parse(text).edges]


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
        "digraph { a -> b [arrowhead=tee]; b -> c [arrowhead=onormalonormal] }",
        'dag {\r\nbb="0,0,1,1"\r\na [exposure,pos="-0.1,0.2"]\r\na -> b [pos="1,2"]\r\nb -> c\r\n}',
        'dag G{graph [bb="1,2,3,4"] c<-"b"<-{a}; c[o adjusted]}',
        "library(dagitty)\ng <- dagitty('dag {\na -> b -> c\n}\n')\nplot(g)\n",
        '"","v","w","e","x","y"\n"1","a","b","->",NA,NA\n"2","b","c","->",NA,NA\n',
        "Graph Nodes:\r\na,b,c\r\n\r\nGraph Edges:\r\n1. a --> b\r\n2. c <-- b",
        TETRAD,
        "Node 1\tInteraction\tNode 2\na\t-->\tb\nc\t<--\tb\n",
        "[c|b][a][b|a]\n",
        '[1] "[a][b|a][c|b]"\n',
        BNLEARN,
        '"a" "b" "c"\n"a" 0 1 0\n"b" 0 0 1\n"c" 0 0 0\n',
        '"" "a" "b" "c"\n"a" 0 1 0\n"b" 0 0 1\n"c" 0 0 0\n',
        "> amat(network)\n  a b c\na 0 1 0\nb 0 0 1\nc 0 0 0\n",
        "  a b\na 0 1\nb 0 0\nc 0 0\n  c\na 0\nb 1\nc 0\n",
        "     a b c\n[1,] 0 1 0\n[2,] 0 0 1\n[3,] 0 0 0\n",
        '     from to \n[1,] "a"  "b"\n[2,] "b"  "c"\n',
        "  from to\n1    a  b\n2    b  c\n",
        "from to\na b\nb c\n",
        "from;to;type\na;b;-->\nc;b;<--\n",
        "A chain -> of three\nDrawn in May\nsource,target,data\na,b,{}\nb,c,{}\n",
        "from,relation,to\na,-->,b\nc,<--,b\n",
        "source,arrow,target\na,>,b\nc,<,b\n",
        "source,target,type,p,note\na,b,linear,<0.001,--\nb,c,inhibits,0.2,\n",
        "source,target,strength,direction\na,b,0.3,1\nb,c,0.8,1\n",
        "dag{ a -> b [beta=1e-3] b -> c }",
        "from,to,type,edge\na,b,activation,e1\nc,b,Reversed,e2\n",
        yed(("n0", "n1::n0", "none", "standard"), ("n2", "n1::n0", "delta", "none")),
        YED_GML,
        '{"nodes": [{"name": "a"}, {"name": "b"}, {"name": "c"}],'
        ' "links": [{"source": 0, "target": 1}, {"source": 1, "target": 2}]}',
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


@pytest.mark.parametrize(
    "text",
    [
        "from,to,type,op\nb,a,positive,<--\na,b,positive,<->\nb,c,,---\nd,c,,<-o\nd,e,,o-o\n",
        "from,to,type\nb,a,<--\na,b,<->\nb,c,---\nd,c,<-o\nd,e,o-o\n",
        "pag { b <- a <-> b -- c @-> d @-@ e }",
        "Graph Nodes:\na;b;c;d;e\nGraph Edges:\n1. a --> b\n2. a <-> b\n3. b --o c\n4. c o-> d\n"
        "5. d o-o e",
        "digraph { a -> b; a -> b [dir=both]; b -> c [arrowhead=none]; c -> d [arrowtail=odot];"
        " d -> e [dir=both, arrowtail=odot, arrowhead=odot] }",
    ],
)
def test_marks_are_kept(text):
    assert marks(text) == ["a --> b", "a <-> b", "b --- c", "c o-> d", "d o-o e"]
    graph = parse(text)
    assert [edge.directed for edge in graph.edges] == [True, False, False, False, False]
    for format in ("dagitty", "tetrad", "dot", "json"):
        assert set(parse(render_graph(graph, format)).edges) == set(graph.edges)


def test_yed_is_read_as_it_is_drawn():
    text = yed(("n0", "n2", "standard", "standard"), ("n0", "n1::n0", "none", "none"))
    assert marks(text) == ["a <-> c", "a --- b"]
    assert marks(YED_GML.replace("sourceArrow", "fill")) == ["a --> b", "c --- b"]


def test_dagitty_joins_whole_groups_and_keeps_quoted_names():
    text = r'dag { "my \"x\"" -> { b -> c } <- "d -> e"; u [latent] u -> b [beta=-.5] alone }'
    assert sorted(marks(text)) == [
        *["b --> c", "d -> e --> b", "d -> e --> c", "latent:u --> b"],
        *['my "x" --> b', 'my "x" --> c'],
    ]
    assert parse(text).nodes[-1] == "alone" and parse(text).edges[-1].weight == -0.5


def test_tetrad_has_latents_in_parentheses_and_causal_learn_spaces_in_names():
    text = "Graph Nodes:\nmy;my x;(u)\n\nGraph Edges:\n1. u --> my x dd\n2. my x --> my pl\n"
    assert marks(text) == ["latent:u --> my x", "my x --> my"]


STRENGTHS = """from,to,strength,direction
a,b,1,0.9\nb,a,1,0.1\nb,c,0.5,0.5\nc,b,0.5,0.5\na,c,0.3,0\nc,a,0.3,1
a,d,0,0\nd,a,0,0\nb,d,0,0\nd,b,0,0\nc,d,0,0\nd,c,0,0
"""


@pytest.mark.parametrize(
    ("cut", "expected"),
    [(None, ["ab", "bc"]), (0.8, ["ab"]), (0.2, ["ab", "bc", "ca"]), (0, ["ab", "bc", "ca"])],
)
def test_bootstrap_strengths_are_read_at_a_stated_cut(tmp_path, cut, expected):
    (tmp_path / "strengths.csv").write_text(STRENGTHS)
    graph = load_graph(tmp_path / "strengths.csv", min_strength=cut)
    assert [edge.source + edge.target for edge in graph.edges] == expected
    assert [edge.directed for edge in graph.edges] == [pair != "bc" for pair in expected]
    assert graph.nodes == tuple("abcd") and graph.lists_all_nodes
    stated = "at least 0.5," if cut is None else f"{cut} left out {3 - len(expected)} of 3 edges."
    assert stated in graph.notes[-1].message


RELEASED = "source,target,weight,strength,direction,evidence,margin,invariance_p\n"


@pytest.mark.parametrize(
    ("text", "expected", "codes"),
    [
        ("source,target\n# drawn in May, by Ann\na,b\n", {"a>b"}, ["comment-lines"]),
        ("source,target\na,b\n#a,c\n", {"a>b"}, ["comment-lines"]),
        ("source,target,weight\n#not sure, of these, yet\na,b,1\n", {"a>b"}, ["comment-lines"]),
        ('source,target\n"# as Excel, saves",\n#x,\na,b\n', {"a>b"}, []),
        ('source,target\n"#a",b\na,b\n', {"#a>b", "a>b"}, []),
        ("source,target\n# of kids,b\na,# of kids\n", {"# of kids>b", "a># of kids"}, []),
        ("source,target\na,b\n#old,edges\n", {"a>b"}, ["comment-lines"]),
        ("id,source,target\n#1,a,b\n", {"a>b"}, []),
        (RELEASED + "# of kids,b,1.0,0.5,untested,,,\n", {"# of kids>b"}, []),
        (RELEASED + "#a,a,1.0,0.5,untested,,,\n", {"#a>a"}, []),
    ],
)
def test_a_comment_is_told_from_a_name_that_starts_with_a_hash(text, expected, codes):
    assert drawn(text) == expected
    assert [each.code for each in parse(text).notes] == codes


def test_the_public_cases(public_data):
    folder = public_data.parent / "cases" / "graphs"
    if not folder.is_dir():
        pytest.skip("the cases are absent")
    for name in (
        *("dagitty.txt", "tetrad_graph.txt", "bnlearn_model.txt", "r_table.txt"),
        *("strengths.csv", "yed.graphml", "pcalg_amat.csv"),
    ):
        graph = load_graph(folder / name, transpose="pcalg" in name)
        assert [(x.source, mark_of(x), x.target) for x in graph.edges] == [
            ("a", "-->", "b"),
            ("b", "-->", "c"),
        ]
    assert marks((folder / "bow.dot").read_text()) == ["a --> b", "a <-> b", "b --> c"]
    assert marks((folder / "marks.csv").read_text())[1:] == [
        "b --> c",
        "c <-> d",
        "d --- e",
        "e o-o f",
    ]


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
        ("digraph { a -> b [arrowhead=crow] }", "the mark of 'a' -> 'b' is '--crow'"),
        ("digraph { a -> b [dir=sideways] }", "'sideways'"),
        ("from,to,type\na,b,~~>\n", "the type of 'a' -> 'b' is '~~>'"),
        ("from,to,kind\na,b,->\nb,c,-\n", "the kind of 'b' -> 'c' is '-'"),
        ("from,to,arrow\na,b,⇄\n", "is '⇄'"),
        ("from,to,direction\na,b,both\n", "is 'both'"),
        ("from,to,type,edge\na,b,---,<->\n", "`type` disagrees"),
        ("from,to,type\na,b,confounded\n", "rename it"),
        ("from,to,edge\na,b,*-*\n", "'*-*'"),
        ("from,to,directed\na,b,maybe\n", "true or false"),
        (yed(("n0", "n1", "none", "diamond")), "'--diamond'"),
        ("dag { a - b }", "is '-'"),
        ("dag { a => b }", "stray '>' on line 1"),
        ("dag {\n a ->\n}", "stray '}' on line 3"),
        ("dag { a -> b", "lacks its last }"),
        ("dag { a } b -> c", "stray 'b'"),
        pytest.param("dag " + "{" * 5000, "too deeply", id="deep DAGitty"),
        ("a -> b\nb -> c\n", "put `dag {`"),
        ("Graph Nodes:\na;b\n\nGraph Edges:\n1. a ... b\n", "is '...'"),
        ("Graph Nodes:\na;b\n\nGraph Edges:\n1. a --> c\n", "'1. a --> c' is no edge"),
        ("Graph Nodes:\na;b\n1. a --> b\n", "`Graph Edges:`"),
        ("[a][b|a:z]", "edges name 'z'"),
        (BNLEARN.replace("[a][b|a]\n   [c|b]", "[partially directed graph]"), "arcs(network)"),
        ("       my var b\nmy var      0 1\nb           0 0\n", "write.csv"),
        ("     [,1] [,2]\n[1,]    0    1\n[2,]    0    0\n", "it has no names"),
        ("0 1 0\n0 0 1\n0 0 0\n", "it has no names"),
        ("0 1\n0 0\n", "it has no names"),
        ("one other\na b\nb c\n", "header `source,target`"),
        ("my var b {}\n", "cannot hold a name with a space"),
        ("graph [ node [ id 0 ] edge [ source 0 target 1 ] ]", "not valid GML"),
        ("graph [ node 3 ]", "not valid GML"),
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
