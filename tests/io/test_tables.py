import csv
import io

import pytest

from napari_treecut.io.tables import table_text, write_table


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1"])
def test_a_formula_stays_text(text):
    assert next(csv.reader(io.StringIO(table_text([[text, -2]])))) == [f"'{text}", "-2"]


@pytest.mark.parametrize(("name", "delimiter"), [("t.csv", ","), ("t.TSV", "\t")])
def test_any_other_text_comes_back_as_it_was(tmp_path, name, delimiter):
    rows = [["name", "n"], ['Zellkern, "groß"\n<b>', "3"]]
    write_table(tmp_path / name, rows)
    with (tmp_path / name).open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file, delimiter=delimiter)) == rows
