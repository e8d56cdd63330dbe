"""Draws a ``Table``, as figures or as a heat map."""

import textwrap
from typing import Any

from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QColor, QPen
from qtpy.QtWidgets import (
    QHeaderView,
    QLabel,
    QStyle,
    QStyledItemDelegate,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from napari_treecut.gui.metrics.tables import Cell, Table
from napari_treecut.gui.text import tooltip
from napari_treecut.gui.worker import as_text

# Blue and orange stay apart for colour-blind readers, and show on dark and on light.
RIGHT, WRONG = (40, 130, 230), (235, 110, 30)

_PADDING = 12
_WIDEST_NAME = 96
_HEAT = Qt.ItemDataRole.UserRole
_STYLE = """
QTableWidget { border: none; gridline-color: rgba(128, 128, 128, 45); }
QHeaderView::section { padding: 2px 4px; border: none; }
QTableCornerButton::section { background: transparent; border: none; }
"""


def wrapped_tip(text: str) -> str:
    return tooltip(textwrap.fill(text, 60)) if text else ""


class TableView(QWidget):
    clicked = Signal(int, int)
    """A cell's row and column; the row of a column's header is -1."""

    def __init__(self) -> None:
        super().__init__()
        self.table = Table()
        self.grid: Any = QTableWidget()
        self.grid.setStyleSheet(_STYLE)
        self.grid.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.grid.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        self.grid.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.grid.setCornerButtonEnabled(False)
        self.grid.setWordWrap(False)
        self.grid.setHorizontalScrollMode(QTableWidget.ScrollMode.ScrollPerPixel)
        self._painter = _HeatPainter(self.grid)
        self.grid.setItemDelegate(self._painter)
        self.grid.setMinimumHeight(80)
        columns, rows = self.grid.horizontalHeader(), self.grid.verticalHeader()
        # Layers' names differ at their ends.
        columns.setTextElideMode(Qt.TextElideMode.ElideLeft)
        columns.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        rows.setTextElideMode(Qt.TextElideMode.ElideRight)
        rows.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        rows.setMaximumWidth(_WIDEST_NAME)
        self._note = as_text(QLabel())
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        layout.addWidget(self.grid, 1)
        layout.addWidget(self._note)
        self.grid.cellClicked.connect(self.clicked)
        columns.sectionClicked.connect(self._on_header)

    def sizeHint(self) -> QSize:
        return QSize(300, 200)

    def show_table(self, table: Table) -> None:
        if table == self.table:
            return
        self.table, grid = table, self.grid
        grid.setRowCount(len(table.rows))
        grid.setColumnCount(len(table.columns))
        for column, cell in enumerate(table.columns):
            grid.setHorizontalHeaderItem(column, _item(cell))
        for row, cell in enumerate(table.rows):
            grid.setVerticalHeaderItem(row, _item(cell, Qt.AlignmentFlag.AlignLeft))
            for column, cell in enumerate(table.cells[row]):
                grid.setItem(row, column, _item(cell))
        metrics = grid.fontMetrics()
        figures = [cell.text for row in table.cells for cell in row] + ["0.000"]
        widest = metrics.horizontalAdvance(max(figures, key=len)) + _PADDING
        grid.horizontalHeader().setMinimumSectionSize(min(widest, _WIDEST_NAME))
        grid.verticalHeader().setMinimumSectionSize(1)
        grid.verticalHeader().setDefaultSectionSize(metrics.height() + 6)
        self._note.setText(table.note)
        self._note.setVisible(bool(table.note))

    @property
    def marked(self) -> tuple[int, int] | None:
        return self._painter.marked

    def mark(self, cell: tuple[int, int] | None) -> None:
        """Outline one cell, or none."""
        self._painter.marked = cell
        self.grid.viewport().update()

    def _on_header(self, column: int) -> None:
        self.clicked.emit(-1, column)


class _HeatPainter(QStyledItemDelegate):
    """napari's style sheet would override an item's own background."""

    marked: tuple[int, int] | None = None

    def paint(self, painter: Any, option: Any, index: Any) -> None:
        if heat := index.data(_HEAT):
            # The root lets a few per cent of errors show beside a full diagonal.
            opacity = round(18 + 172 * abs(heat) ** 0.5)
            painter.fillRect(
                option.rect, QColor(*(RIGHT if heat > 0 else WRONG), opacity)
            )
        option.state &= ~QStyle.StateFlag.State_MouseOver
        super().paint(painter, option, index)
        if (index.row(), index.column()) == self.marked:
            painter.save()
            painter.setPen(QPen(option.palette.text().color(), 2))
            painter.drawRect(option.rect.adjusted(1, 1, -1, -1))
            painter.restore()


def _item(
    cell: Cell, alignment: Qt.AlignmentFlag = Qt.AlignmentFlag.AlignHCenter
) -> QTableWidgetItem:
    item = QTableWidgetItem(cell.text)
    item.setToolTip(wrapped_tip(cell.tip))
    item.setTextAlignment(alignment | Qt.AlignmentFlag.AlignVCenter)
    item.setData(_HEAT, cell.heat)
    if cell.bold:
        font = item.font()
        font.setBold(True)
        item.setFont(font)
    return item
