"""The tree down to its cut, as rows that fit a narrow dock however deep it is."""

from dataclasses import dataclass

from napari_treecut.api.tree import Node, Tree
from napari_treecut.core.classes import Colour
from napari_treecut.gui.inspector.sizes import Ruler, share_text, short_number

MAX_DEPTH = 5

_PENDING = "…"


@dataclass(frozen=True)
class Row:
    node: int
    parent: int
    """The node of the row above it in the outline; 0 for the root."""
    is_class: bool
    has_parts: bool
    visible: bool | None
    """``None`` for a group in which some classes are hidden."""
    colour: Colour
    cells: tuple[str, str, str, str]
    """Name, share, size and gain."""


def outline(tree: Tree, ruler: Ruler | None) -> list[Row]:
    """The rows in tree order. Without a ruler, the sizes are left pending.

    A branch that would be indented more than ``MAX_DEPTH`` times loses its unnamed
    groups along its longest chain, whose members then stand side by side.
    """
    below = _below(tree)
    rows: list[Row] = []
    stack = [(tree.root, 0, 0, False)]
    while stack:
        node, parent, depth, in_chain = stack.pop()
        height, classes, hidden = below[node.id]
        named = node.id in tree.legend.names
        too_deep = in_chain and depth + height > MAX_DEPTH
        if not (height and too_deep and not named):
            visible = not hidden if hidden in (0, classes) else None
            rows.append(_row(node, parent, visible, ruler))
            parent, depth = node.id, depth + 1
        if height:
            children = node.children
            longest = max(children, key=lambda child: below[child.id])
            crowded = depth >= MAX_DEPTH
            stack += [(c, parent, depth, crowded or c is longest) for c in children][
                ::-1
            ]
    return rows


def _below(tree: Tree) -> dict[int, tuple[int, int, int]]:
    """For each node down to the cut: its listed levels, classes and hidden classes."""
    below = {node: (0, 1, int(node in tree.hidden)) for node in tree.shown}
    pairs = tree.hierarchy.children.tolist()
    for node in tree.hierarchy.order[: tree.count - 1][::-1].tolist():
        height = max(below[child][0] + tree.lists(child) for child in pairs[node])
        first, second = (below[child] for child in pairs[node])
        below[node] = height, first[1] + second[1], first[2] + second[2]
    return below


def _row(node: Node, parent: int, visible: bool | None, ruler: Ruler | None) -> Row:
    has_parts = bool(node.tree.hierarchy.children[node.id, 0])
    cells = (
        node.name,
        share_text(node.share) if ruler else _PENDING,
        ruler.text(node.size) if ruler else _PENDING,
        short_number(node.gain) if has_parts and node.gain else "",
    )
    is_class = node.id in node.tree.shown
    return Row(node.id, parent, is_class, has_parts, visible, node.colour, cells)
