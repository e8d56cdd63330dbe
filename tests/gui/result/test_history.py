import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_treecut as tc
from napari_treecut.gui.result.history import History
from napari_treecut.samples import random_scene


@pytest.fixture(scope="module")
def result():
    image, _ = random_scene(1, (48, 48), n_classes=4, separation=8, blob=6)
    return tc.tsmrf_b(image, channel_axis=-1, n_classes=4)


def row(y):
    """The points of one row's first pixels."""
    return np.array([[0] * 6, [0] * 6, [y] * 6, range(6)])


def split_further(result, node):
    return result.split(node, len(result.hierarchy.leaves(node.id)) + 1)


def test_moves_of_the_cut_in_a_row_are_one_step(result):
    history = History(result)
    for count in (5, 6, 7):
        history.move_cut(count)
    assert not history.is_edited
    history.commit(history.present.rename(history.present.tree.root, "scene"))
    history.move_cut(2)
    counts = []
    while history.can_undo:
        history.undo()
        counts.append(history.present.n_classes)
    assert counts == [7, 7, 4]
    assert history.is_edited


def test_paint_on_a_merged_class_stays_with_its_number_after_undo(result):
    for kept, other in ((1, 3), (3, 1)):
        history = History(result)
        history.commit(result.merge(kept, other))
        points = np.zeros((4, 1), int)
        points[2:, 0] = np.argwhere(result.labels == 2)[0]
        history.paint(points, kept)
        history.undo()
        assert history.present.labels[*points[2:]] == kept


def test_paint_in_a_further_split_stays_in_its_class_after_undo(result):
    history, node = History(result), max(result.tree.classes, key=lambda n: n.size)
    history.commit(split_further(result, node))
    newest = max(history.present.tree.classes, key=lambda node: node.id)
    history.paint(row(0), newest.number)
    history.undo()
    assert (history.present.labels[0, :6] == node.number).all()
    history.paint(row(1), node.number)
    history.redo()
    assert (history.present.labels[0, :6] == newest.number).all()
    assert history.present.mask(node)[1, :6].all()


def test_undoing_paint_takes_its_new_class_away(result):
    history = History(result)
    history.paint(row(0), 9)
    history.paint(row(1), 9)
    history.move_cut(8)
    for _ in range(2):
        history.undo_paint()
    history.undo()
    assert (history.present.labels == result.labels).all()
    assert history.present.n_classes == 4
    for _ in range(2):
        history.redo_paint()
    assert (history.present.labels[:2, :6] == 9).all()
    assert history.present.n_classes == 5


KINDS = ("cut", "merge", "split", "paint", "new", "undo", "redo", "unpaint", "repaint")
PICK = st.integers(0, 1000)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(KINDS), PICK, PICK), min_size=6, max_size=24))
def test_paint_survives_any_edits_undo_and_redo(result, steps):
    """Each stroke has its own row, and must stay within the class that it began in."""
    history, strokes, undone = History(result), [], []
    origin = result.hierarchy.owners(result.n_classes)

    def first_class(present, leaf):
        for stage in reversed(present.leaf_map.labeller.stages[1:]):
            leaf = stage.within if leaf in stage.ids[1:] else leaf
        return origin[leaf] if leaf < len(origin) else "painted"

    for y, (kind, i, j) in enumerate(steps):
        present = history.present
        classes = present.tree.classes
        first, second = classes[i % len(classes)], classes[j % len(classes)]
        if kind == "cut":
            history.move_cut(1 + i % present.max_classes)
        elif kind == "merge" and first != second:
            history.commit(present.merge(first, second))
        elif kind == "split" and first.size > 300 and i % 3 == 0:
            history.commit(split_further(present, first))
        elif kind in ("paint", "new"):
            number = first.number if kind == "paint" else 500 + y
            changed = np.flatnonzero(present.labels[y, :6] != number)
            history.paint(row(y), number)
            assert (history.present.labels[y, :6] == number).all()
            leaves = history.present.leaves[y, changed]
            strokes.append(
                (y, changed, [first_class(history.present, n) for n in leaves])
            )
            undone.clear()
        elif kind in ("undo", "redo"):
            getattr(history, kind)()
        elif kind == "unpaint" and strokes:
            history.undo_paint()
            undone.append(strokes.pop())
        elif kind == "repaint" and undone:
            history.redo_paint()
            strokes.append(undone.pop())

        present = history.present
        present.hierarchy.check()
        numbers = [node.number for node in present.tree.classes]
        assert len(set(numbers)) == len(numbers) == present.n_classes
        assert present.labels.min() > 0
        expected = origin[result.leaves[:24, :6]].astype(object)
        for at, changed, owners in strokes:
            expected[at, changed] = owners
        found = [[first_class(present, n) for n in r] for r in present.leaves[:24, :6]]
        assert found == expected.tolist()
