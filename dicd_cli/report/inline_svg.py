"""One of our SVG files as an element of a web page."""

from xml.etree import ElementTree

from markupsafe import Markup


def inline_svg(data: bytes, description: str) -> Markup:
    """Names are text nodes, which the serialiser escapes again."""
    root = ElementTree.fromstring(data)
    for element in list(root.iter()):
        # HTML needs no namespaces. Its styles and ids hold for the whole page, other pictures too.
        element.tag = _local(element.tag)
        element.attrib = {_local(key): value for key, value in element.items()}
        element[:] = [child for child in element if _local(child.tag) not in ("metadata", "style")]
        if element.tag == "g":
            element.attrib.pop("id", None)
    root.attrib |= {"role": "img", "aria-label": description}
    root.set("style", f"--natural: {root.get('width')}")
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def _local(name: str) -> str:
    return name.rpartition("}")[2]
