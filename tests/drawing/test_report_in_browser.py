import random
import re
import shutil
from itertools import cycle, pairwise

import pytest

from dicd_cli import plot
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.io.graphs.tabular import name_cell
from dicd_cli.io.sheet import SHARED_PARENTS
from tests.drawing.browser import Browser
from tests.drawing.runs import HOSTILE, linear_run
from tests.drawing.test_report import differing_run

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

SITES = [f"uniform_intervention_on_the_sensor_number_{number}_strong" for number in range(4)]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(CHROMIUM, tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture(autouse=True)
def no_script_fails(browser):
    yield
    assert browser.reported("Runtime.exceptionThrown") == []


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """The graph and the page of 100 variables. Every fifth arrow is ambiguous."""
    rng, names = random.Random(0), [f"x{number}" for number in range(100)]
    pairs = sorted({tuple(sorted(rng.sample(range(100), 2))) for _ in range(160)})
    edges = tuple(
        Edge(names[a], names[b], 1.5, rng.random(), True, direction, "score", 9.0)
        for (a, b), direction in zip(pairs, cycle(["ambiguous", *["identified"] * 4]))
    )
    graph, page = Graph(tuple(names), edges), tmp_path_factory.mktemp("large") / "page.html"
    plot(linear_run(graph, SITES), page)
    return graph, page


@pytest.fixture(scope="module")
def hostile_page(tmp_path_factory):
    """Every section, with hostile text wherever the user's own can go."""
    graph = Graph(HOSTILE, tuple(Edge(*p, 2.0, 0.5, True, "ambiguous") for p in pairwise(HOSTILE)))
    run = linear_run(graph, HOSTILE, notes=HOSTILE, warnings=HOSTILE)
    run.report["settings"]["env_col"] = HOSTILE[1]
    names = [name_cell(name) for name in HOSTILE]
    rows = [",".join(["", *names]), *(name + ",0.5" * len(names) for name in names)]
    run.others[SHARED_PARENTS] = "\n".join(rows)
    folder = tmp_path_factory.mktemp("hostile")
    plot(run.save(folder / "run"), folder / "page.html", title=" ".join(HOSTILE), kind="matrix")
    return folder / "page.html"


def test_edges_sort_by_click_and_by_keyboard(browser, tmp_path):
    weights = {"x10": 9.0, "x2": None, "x1": -20.0, "x9": 1e3, "x3": 2e-7}
    edges = tuple(Edge(name, "y", weight) for name, weight in weights.items())
    plot(Graph((*weights, "y"), edges), tmp_path / "page.html")
    browser.open(tmp_path / "page.html")

    def causes():
        return " ".join(browser.texts("#edges td:first-child"))

    browser.click("#edges th:first-child button")
    assert causes() == "x1 x2 x3 x9 x10"
    for key in ("Tab", "Tab", "Enter"):
        browser.press(key)
    assert causes() == "x1 x3 x10 x9 x2"
    browser.press(" ")
    assert causes() == "x9 x10 x3 x1 x2"
    assert (
        browser.texts("th[aria-sort]")
        == browser.texts("th[aria-sort=descending]")
        == ["Direct effect"]
    )


def test_every_name_of_100_is_readable_and_the_graph_zooms(browser, large):
    graph, page = large
    browser.open(page)
    assert set(browser.shown("#graph .viewport text")) == set(graph.nodes)
    assert min(box["height"] for box in browser.boxes("#graph .viewport text")) >= 10

    def width():
        return browser.boxes("#graph .viewport > svg")[0]["width"]

    before = width()
    browser.click("#graph [aria-label='Zoom in']")
    assert width() == pytest.approx(1.4 * before, rel=0.01)
    browser.focus("#graph .viewport")
    browser.press("+")
    assert width() > 1.9 * before
    browser.press("0")
    assert width() <= before


def test_a_search_narrows_the_graph_to_a_variables_neighbours_by_keyboard(browser, large):
    graph, page = large
    browser.open(page)
    browser.focus("#graph input")
    browser.type("X5")
    assert browser.shown(".matches button") == ["x5", *(f"x5{n}" for n in range(10))]
    browser.type("1")
    assert browser.texts(".found text") == ["x51"]
    browser.press("Enter")
    causes = {edge.source for edge in graph.edges if edge.target == "x51"}
    effects = {edge.target for edge in graph.edges if edge.source == "x51"}
    assert causes and effects and not browser.shown("#graph .viewport")
    assert set(browser.shown(".causes .node")) == causes
    assert set(browser.shown(".effects .node")) == effects

    first = browser.shown(".causes .node")[0]
    for key in ("Tab", "Tab", "Enter"):
        browser.press(key)
    assert browser.shown("dialog h2") == [f"{first} → x51"]
    browser.press("Escape")
    assert not browser.shown("dialog") and browser.shown(".chosen") == ["x51"]
    browser.press("Escape")
    assert set(browser.texts(".lit text")) == {"x51", *causes, *effects}

    browser.click("#graph .found")
    browser.click(".causes .node")
    assert browser.shown(".chosen") == [first]


def test_the_edges_can_be_filtered(browser, large):
    graph, page = large
    browser.open(page)
    assert len(browser.shown("#edges tbody tr")) == 25
    browser.click("#edges .more")
    assert len(browser.shown("#edges tbody tr")) == len(graph.edges)
    browser.click("#edges [type=checkbox]")
    doubtful = [edge for edge in graph.edges if edge.direction == "ambiguous"]
    assert len(browser.shown("#edges tbody tr")) == len(doubtful)
    browser.focus("#edges [type=search]")
    browser.type("x9")
    named = [edge for edge in doubtful if "x9" in edge.source + edge.target]
    assert len(browser.shown("#edges tbody tr")) == len(named) > 0


@pytest.mark.parametrize("width", [390, 1200])
def test_an_edge_opens_to_each_environments_effect_drawn_to_scale(browser, tmp_path, width):
    values = dict(zip(SITES, (2, 2, "", -1), strict=True))
    plot(differing_run(SITES[3:], values), tmp_path / "page.html")
    browser.open(tmp_path / "page.html", width)
    browser.click("#graph [data-arrow] .reach")
    assert browser.shown("dialog tbody th") == [*SITES[:3], f"{SITES[3]} differs"]
    assert browser.shown("dialog tbody .number")[1:] == [
        *("2.00 (1.80 to 2.20)", "not estimated", "−1.00 (−1.20 to −0.80)")
    ]
    assert browser.evaluate(
        "Array.from(document.querySelectorAll('dialog, dialog th'))"
        ".every(x => x.scrollWidth <= x.clientWidth)"
    )
    zero = browser.boxes("dialog .zero")[0]["x"]
    dots = [box["x"] + box["width"] / 2 - zero for box in browser.boxes("dialog circle")]
    assert dots[0] / dots[2] == pytest.approx(-2, abs=0.05)
    bar = browser.boxes("dialog tbody line:not([class])")[0]
    assert bar["width"] / dots[0] == pytest.approx(1.96 * 0.1, abs=0.015)


def test_print_has_every_edge_and_the_headings_on_each_of_their_pages(browser, large):
    graph, page = large
    browser.open(page, scheme="dark")
    pages = [text for text in browser.printed() if "the reverse fits clearly worse 1.50" in text]
    assert len(pages) > 2 and all(re.search("Cause ?Effect ?Direction", text) for text in pages)
    assert " ".join(pages).count("1.50") == len(graph.edges)


def test_a_phone_shows_every_cell_of_an_edge(browser, large):
    browser.open(large[1], width=390)
    assert max(box["right"] for box in browser.boxes("#edges td")) <= 390
    assert any(text.startswith("ambiguous") for text in browser.shown("#edges td"))


def test_a_phone_shows_no_arrow_where_an_edge_has_none(browser, tmp_path):
    plot(Graph(tuple("ab"), (Edge(*"ab", directed=False),)), tmp_path / "page.html")
    browser.open(tmp_path / "page.html", width=390)
    between = "getComputedStyle(document.querySelector('tbody td + td'), '::before').content"
    assert "–" in browser.evaluate(between)


def test_dark_mode_darkens_the_page_and_its_picture(browser, large):
    def brightness(part):
        colour = browser.evaluate(f"getComputedStyle(document.body).{part}")
        return max(map(int, re.findall(r"\d+", colour)))

    browser.open(large[1], scheme="dark")
    assert brightness("backgroundColor") < 40 and brightness("color") > 200
    picture = "getComputedStyle(document.querySelector('.viewport svg')).filter"
    assert "invert" in browser.evaluate(picture)


def test_hostile_names_stay_text_and_run_nothing(browser, hostile_page):
    browser.open(hostile_page)
    browser.focus("#graph input")
    browser.type(HOSTILE[1])
    browser.press("Enter")
    assert browser.texts(".neighbours bdi") == list(HOSTILE[:3])
    browser.click(".effects .arrow")
    assert browser.evaluate("window.ran") is None
    # The policy would stop an injected script, but only with a complaint in the log.
    assert browser.reported("Log.entryAdded") == []
    assert len(browser.texts("script, img, [onload], [onerror]")) == 2
    assert browser.evaluate("document.title") == " ".join(HOSTILE)
    for place in ("#warnings li", "#graph text", "#shared-parents text", "td", "dialog th bdi"):
        assert set(HOSTILE) <= set(browser.texts(place)), place


def test_nothing_is_requested_and_the_policy_forbids_it(browser, hostile_page):
    browser.open(hostile_page)
    urls = {each["request"]["url"] for each in browser.reported("Network.requestWillBeSent")}
    assert {url for url in urls if not url.startswith("data:")} == {hostile_page.as_uri()}
    # Only the policy can make this fetch fail.
    assert browser.evaluate("fetch('data:,').then(() => 'allowed', () => 'refused')") == "refused"


@pytest.mark.parametrize("width", [320, 700, 1100])
def test_long_names_never_make_the_page_scroll_sideways(browser, tmp_path, width):
    names = tuple(letter * 120 for letter in "abc")
    figures = {"margin": 1e4, "support": 1.0, "direction_support": 1.0, "low": -2e5, "high": 3e5}
    figures |= {"odds_ratio": 0.00123, "lag": 0}
    edges = tuple(
        Edge(*p, 2.0, 0.5, True, "ambiguous", "score", **figures) for p in pairwise(names)
    )
    run = linear_run(Graph(names, edges), names, warnings=names, source=names[0])
    plot(run, tmp_path / "page.html", truth=run.graph)
    browser.open(tmp_path / "page.html", width)
    browser.click("#graph [data-node='1']")
    assert browser.shown(".chosen") == [names[1]]
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")
