"""Draws the spectra or histograms of the selected classes."""

import math
from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtGui import QColor, QPen
from qtpy.QtWidgets import QGraphicsPathItem, QLabel, QVBoxLayout, QWidget

from napari_treecut.core.image import Array
from napari_treecut.gui.inspector.curves import Chart, Curve
from napari_treecut.gui.worker import as_text

_BAR_WIDTH = 0.6
"""Of a lone channel, which has no neighbour to draw a line to."""
_LONGEST_NAME = 14


class Plot(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.chart: Chart | None = None
        self._title = as_text(QLabel())
        self._title.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._canvas = pg.GraphicsLayoutWidget()
        self._canvas.setBackground(None)
        self._canvas.setAntialiasing(True)
        self._canvas.ci.setContentsMargins(0, 2, 6, 0)
        self._canvas.ci.setSpacing(0)
        self._view = pg.ViewBox(enableMouse=False, enableMenu=False)
        self._left = pg.AxisItem("left", linkView=self._view)
        self._bottom = pg.AxisItem("bottom", linkView=self._view)
        self._canvas.addItem(self._left, 0, 0)
        self._canvas.addItem(self._view, 0, 1)
        self._canvas.addItem(self._bottom, 1, 1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(self._title)
        layout.addWidget(self._canvas, 1)
        self.setMinimumHeight(90)

    def sizeHint(self) -> QSize:
        return QSize(300, 150)

    def say(self, text: str) -> None:
        self.chart = None
        self._view.clear()
        self._title.setText(text)

    def show_chart(self, chart: Chart) -> None:
        self.say(chart.title)
        self.chart = chart
        if not chart.curves:
            return
        x = chart.x if len(chart.x) > 1 else np.array([-0.5, 0.5]) * _BAR_WIDTH
        for curve in chart.curves:
            self._draw(x, curve, opacity=round(110 / len(chart.curves) ** 0.5))
        low = min(curve.low.min() for curve in chart.curves)
        high = max(curve.high.max() for curve in chart.curves)
        edge = 0 if chart.channel_names is None else 0.3
        self._view.setXRange(x[0] - edge, x[-1] + edge, padding=0)
        self._view.setYRange(low, high, padding=0.03)
        self._left.setStyle(showValues=chart.channel_names is not None)
        self._name_channels()

    def event(self, event: Any) -> bool:
        if event.type() in (QEvent.Type.PaletteChange, QEvent.Type.Polish):
            ink = self.palette().windowText().color()
            for axis in (self._left, self._bottom):
                axis.setPen(ink)
                axis.setTextPen(ink)
        elif event.type() == QEvent.Type.Resize:
            self._name_channels()
        return super().event(event)

    def _draw(self, x: Array, curve: Curve, opacity: int) -> None:
        line, low, high = (
            np.broadcast_to(y, x.shape) for y in (curve.line, curve.low, curve.high)
        )
        outline = pg.arrayToQPath(np.append(x, x[::-1]), np.append(low, high[::-1]))
        band = QGraphicsPathItem(outline)
        band.setPen(QPen(Qt.PenStyle.NoPen))
        band.setBrush(QColor(*curve.colour, opacity))
        path = QGraphicsPathItem(pg.arrayToQPath(x.astype(float), line.copy()))
        path.setPen(pg.mkPen(curve.colour, width=2))
        path.setZValue(1)
        self._view.addItem(band, ignoreBounds=True)
        self._view.addItem(path, ignoreBounds=True)

    def _name_channels(self) -> None:
        """As many names as fit."""
        if self.chart is None or self.chart.channel_names is None:
            self._bottom.setTicks(None)
            return
        names = [
            name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
            for name in self.chart.channel_names
        ]
        widest = max(map(self.fontMetrics().horizontalAdvance, names)) + 8
        step = math.ceil(widest * len(names) / max(self.width() - 50, 1))
        self._bottom.setTicks([list(enumerate(names))[::step]])
