import shutil
from itertools import pairwise

import pytest

from dicd_cli import plot
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.io.graphs.tabular import name_cell
from dicd_cli.io.sheet import SHARED_PARENTS
from tests.drawing.browser import Browser
from tests.drawing.runs import HOSTILE, linear_run

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(CHROMIUM, tmp_path_factory.mktemp("profile")) as browser:
        yield browser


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


def test_hostile_names_stay_text_and_run_nothing(browser, hostile_page):
    browser.open(hostile_page)
    assert browser.evaluate("window.ran") is None
    # The policy would stop an injected script, but only with a complaint in the log.
    assert browser.reported("Log.entryAdded") == browser.reported("Runtime.exceptionThrown") == []
    assert len(browser.texts("script, img, [onload], [onerror]")) == 1
    assert browser.evaluate("document.title") == " ".join(HOSTILE)
    for place in ("#summary li", "#graph text", "#shared-parents text", "td", ".forest span"):
        assert set(HOSTILE) <= set(browser.texts(place)), place


def test_nothing_is_requested_and_the_policy_forbids_it(browser, hostile_page):
    browser.open(hostile_page)
    urls = {each["request"]["url"] for each in browser.reported("Network.requestWillBeSent")}
    assert {url for url in urls if not url.startswith("data:")} == {hostile_page.as_uri()}
    # Only the policy can make this fetch fail.
    assert browser.evaluate("fetch('data:,').then(() => 'allowed', () => 'refused')") == "refused"


def test_a_phone_does_not_scroll_sideways(browser, hostile_page):
    browser.open(hostile_page, width=340)
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")
