"""Builds HTML as a tree, so that a string can only ever become text."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, tostring

Content = Element | str | None | Iterable["Content"]


def tag(name: str, *content: Content, **attributes: str) -> Element:
    """`name` may carry classes, as in "div.tile.core". In an attribute's name, "_" stands for "-"."""
    kind, *classes = name.split(".")
    element = Element(kind, {key.replace("_", "-"): value for key, value in attributes.items()})
    if classes:
        element.set("class", " ".join(classes))
    _append(element, content)
    return element


def _append(parent: Element, content: Content) -> None:
    if isinstance(content, Element):
        parent.append(content)
    elif isinstance(content, str):
        if len(parent):
            parent[-1].tail = (parent[-1].tail or "") + content
        else:
            parent.text = (parent.text or "") + content
    elif content is not None:
        for part in content:
            _append(parent, part)


def section(title: str, *content: Content, **attributes: str) -> Element:
    return tag("section", tag("h2", title), content, **attributes)


def table(
    headings: Sequence[str], rows: Iterable[Sequence[Content]], most: int = 200, where: str = ""
) -> Element:
    """A heading that begins with ">" is that of a column of numbers. `where` says where rows past `most` are."""
    styles, every = [".number" * heading.startswith(">") for heading in headings], list(rows)

    def line(kind: str, cells: Iterable[Content]) -> Element:
        return tag("tr", (tag(kind + style, cell) for style, cell in zip(styles, cells, strict=True)))

    head = tag("thead", line("th", (heading.removeprefix(">") for heading in headings)))
    body = tag("tbody", (line("td", row) for row in every[:most]))
    rest = (
        tag("p.faint", f"and {len(every) - most:,} more{f'; {where}' * bool(where)}")
        if len(every) > most
        else None
    )
    return tag("div.scroll", tag("table", head, body), rest)


def bar(parts: Iterable[tuple[str, float]], title: str = "") -> Element:
    """Each part has a class, which colours it, and its share of the whole width."""
    pieces = (tag(f"i.{style}", style=f"width:{share:.2%}") for style, share in parts if share > 0)
    return tag("span.bar", pieces, title=title)


def to_html(element: Element) -> str:
    return tostring(element, encoding="unicode", method="html")
