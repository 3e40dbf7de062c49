"""A small line plot in the colours of napari's theme."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPalette, QPen, QPolygonF
from qtpy.QtWidgets import QSizePolicy, QWidget

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#0072b2")
_GAP = 5
_ALIGN = Qt.AlignmentFlag


class LinePlot(QWidget):
    """Named curves over shared axes, with a legend. It is hidden while it has none.

    Parameters
    ----------
    x_label : str
        Stands under the horizontal axis.
    markers : bool
        Draw each point as a dot, and no lines.
    """

    def __init__(self, x_label: str = "", *, markers: bool = False) -> None:
        super().__init__()
        self._x_label = x_label
        self._markers = markers
        self.curves: dict[str, NDArray] = {}
        """The finite points of each curve, as (n, 2)."""
        self.setFixedHeight(170)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.hide()

    def set_curves(self, curves: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> None:
        """Show these curves, each given as ``name: (x, y)``, in place of the last."""
        points = {name: np.array(curve, float).T for name, curve in curves.items()}
        finite = {name: rows[np.isfinite(rows).all(axis=1)] for name, rows in points.items()}
        self.curves = {name: rows for name, rows in finite.items() if len(rows)}
        self.setVisible(bool(self.curves))
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:  # noqa: N802 - Qt's name
        """Draw the axes, the curves and the legend."""
        if not self.curves:
            return
        points = np.concatenate(list(self.curves.values()))
        (left, right), (bottom, top) = map(_padded_range, points.T)
        x_ticks, y_ticks = _ticks(left, right), _ticks(bottom, top)
        line = self.fontMetrics().height()
        indent = max(self.fontMetrics().horizontalAdvance(f"{y:g}") for y in y_ticks) + _GAP
        frame = QRectF(self.rect()).adjusted(indent, line + _GAP, -2 * _GAP, -2 * line - 2)

        def place(x: float, y: float) -> QPointF:
            return QPointF(
                frame.left() + frame.width() * (x - left) / (right - left),
                frame.bottom() - frame.height() * (y - bottom) / (top - bottom),
            )

        painter = QPainter(self)
        self._draw_axes(
            painter,
            frame,
            {f"{x:g}": place(x, bottom).x() for x in x_ticks},
            {f"{y:g}": place(left, y).y() for y in y_ticks},
        )
        self._draw_curves(
            painter,
            frame,
            {name: [place(x, y) for x, y in rows] for name, rows in self.curves.items()},
        )
        painter.end()

    def _draw_axes(
        self, painter: QPainter, frame: QRectF, columns: dict[str, float], rows: dict[str, float]
    ) -> None:
        line = self.fontMetrics().height()
        ink = self.palette().color(QPalette.ColorRole.WindowText)
        painter.setPen(QColor(ink.red(), ink.green(), ink.blue(), 50))
        painter.drawRect(frame)
        for y in rows.values():
            painter.drawLine(QPointF(frame.left(), y), QPointF(frame.right(), y))
        painter.setPen(ink)
        for text, y in rows.items():
            painter.drawText(
                QRectF(0, y - line / 2, frame.left() - _GAP, line), _ALIGN.AlignRight, text
            )
        for text, x in columns.items():
            painter.drawText(QRectF(x - 40, frame.bottom(), 80, line), _ALIGN.AlignCenter, text)
        below = QRectF(frame.left(), frame.bottom() + line, frame.width(), line)
        painter.drawText(below, _ALIGN.AlignCenter, self._x_label)

    def _draw_curves(
        self, painter: QPainter, frame: QRectF, curves: dict[str, list[QPointF]]
    ) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        legend = QPointF(frame.left(), self.fontMetrics().ascent())
        for index, (name, points) in enumerate(curves.items()):
            dotted = self._markers or len(points) == 1
            pen = QPen(QColor(_COLOURS[index % len(_COLOURS)]), 6 if dotted else 1.5)
            pen.setCapStyle(Qt.PenCapStyle.RoundCap)
            painter.setPen(pen)
            (painter.drawPoints if dotted else painter.drawPolyline)(QPolygonF(points))
            painter.drawText(legend, name)
            legend += QPointF(self.fontMetrics().horizontalAdvance(name) + 3 * _GAP, 0)


def _padded_range(values: NDArray) -> tuple[float, float]:
    margin = 0.04 * np.ptp(values) or 0.1 * abs(values[0]) or 1.0
    return values.min() - margin, values.max() + margin


def _ticks(low: float, high: float) -> list[float]:
    """Return two to five round numbers between the limits."""
    decade = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(decade * size for size in (1, 2, 5, 10) if 5 * decade * size >= high - low)
    return [step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
