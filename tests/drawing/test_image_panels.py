import pytest

from dicd_cli import plot
from dicd_cli.data.pixels import place_pixels
from dicd_cli.drawing import image_panels
from dicd_cli.drawing.scene import signed_scene
from dicd_cli.graph.graph import Edge, Graph

pytestmark = pytest.mark.filterwarnings("error")

PIXELS = ("p0", "p1", "p2", "p3", "p5")
EDGES = (
    Edge("latent:1", "p0", 3.0, 0.8),
    Edge("latent:1", "p1", -3.0, 0.5),
    Edge("latent:2", "p1", 3.0, 0.9),
    Edge("latent:2", "p5", 3.0, 0.6),
    Edge("latent:3", "latent:1", -3.0, 0.5),
    Edge("latent:3", "latent:2", -3.0, 0.1),
)
GRAPH = Graph((*PIXELS, "latent:1", "latent:2", "latent:3"), EDGES)


def test_a_path_strength_is_the_signed_product_on_the_strongest_path():
    scene = signed_scene(GRAPH)
    top = image_panels.path_strengths(scene, scene.layers)["latent:3"]
    assert top == pytest.approx({"p0": -0.4, "p1": 0.25, "p5": -0.06})


def test_a_panel_tells_every_kind_of_pixel_apart():
    scene, grid = signed_scene(GRAPH), place_pixels(PIXELS, (2, 3), in_table_order=True)
    axes = image_panels.draw_image_panels(scene, scene.layers, grid).axes
    _root, _overview, first, _second = (mesh.get_array() for mesh in axes.collections)
    (red, _, blue), (negative_red, _, negative_blue) = first[0, 0], first[0, 1]
    assert blue > red
    assert negative_red > negative_blue
    looks = (image_panels.UNPLACED, image_panels.ABSENT, image_panels.BLANK)
    assert list(map(tuple, first[1])) == [look.colour for look in looks]


def test_the_legend_counts_unplaced_and_absent_pixels_and_the_bytes_repeat():
    svg = plot(GRAPH, image_shape=(2, 3))
    for text in ("unplaced (2)", "not in the graph (1)", "2 pixels, under 3", "negative"):
        assert f">{text}<" in svg.decode()
    assert plot(GRAPH, image_shape="2x3") == svg


def test_the_picture_says_when_its_pixels_count_from_1():
    pixels = ("p1", "p2", "p3", "p4")
    graph = Graph((*pixels, "latent:1"), tuple(Edge("latent:1", pixel) for pixel in pixels))
    assert b"Counted the pixels from 1" in plot(graph, image_shape="2x2")
    assert b"Counted the pixels from 1" not in plot(graph, image_shape="2x3")
