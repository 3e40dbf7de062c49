"""The lamps as the camera sees them, and a virtual one to drag."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from qtpy.QtCore import QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPalette
from qtpy.QtWidgets import QWidget

_LIGHT, _LAMP = QColor("#56b4e9"), QColor("#e69f00")
_MARGIN = 10
_LOWEST = math.cos(math.radians(3))
_KEY_STEPS = {
    Qt.Key.Key_Left: (-0.05, 0),
    Qt.Key.Key_Right: (0.05, 0),
    Qt.Key.Key_Up: (0, 0.05),
    Qt.Key.Key_Down: (0, -0.05),
}


class LampDial(QWidget):
    """A disc whose centre is the camera and whose rim is the horizon. It is hidden while empty."""

    moved = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.lights = np.empty((0, 3))
        self.lamp = np.array([-0.6, 0.6, math.sqrt(0.28)])
        """The unit vector to the virtual lamp."""
        self.setFixedHeight(190)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setToolTip(
            "Blue dots are the lights, seen from the camera; bigger is stronger.\n"
            "Drag the orange lamp, or use the arrow keys, to relight the surface."
        )
        self.hide()

    def set_lights(self, lights: ArrayLike) -> None:
        """Plot these (n, 3) lights in place of the last."""
        self.lights = np.asarray(lights, float)
        self.setVisible(bool(len(self.lights)))
        self.update()

    def move_lamp(self, x: float, y: float) -> None:
        """Put the lamp over a point of the unit disc, and keep it above the horizon."""
        x, y = np.array([x, y]) / max(1, math.hypot(x, y) / _LOWEST)
        self.lamp = np.array([x, y, math.sqrt(1 - x * x - y * y)])
        self.update()
        self.moved.emit()

    @property
    def _radius(self) -> float:
        return min(self.width(), self.height()) / 2 - _MARGIN

    def _place(self, direction: NDArray) -> QPointF:
        return QRectF(self.rect()).center() + self._radius * QPointF(direction[0], -direction[1])

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:  # noqa: N802 - Qt's name
        """Let the lamp follow the pointer while a button is down."""
        assert event is not None
        offset = (QPointF(event.pos()) - QRectF(self.rect()).center()) / self._radius
        self.move_lamp(offset.x(), -offset.y())

    def mousePressEvent(self, event: QMouseEvent | None) -> None:  # noqa: N802 - Qt's name
        """Bring the lamp to the pointer."""
        self.mouseMoveEvent(event)

    def keyPressEvent(self, event: QKeyEvent | None) -> None:  # noqa: N802 - Qt's name
        """Move the lamp by the arrow keys."""
        if event is not None and (step := _KEY_STEPS.get(Qt.Key(event.key()))):
            self.move_lamp(*self.lamp[:2] + step)
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent | None) -> None:  # noqa: N802 - Qt's name
        """Draw the rings of elevation, the lights and the lamp."""
        painter, ink = QPainter(self), self.palette().color(QPalette.ColorRole.WindowText)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QColor(ink.red(), ink.green(), ink.blue(), 60))
        for elevation in (0, 30, 60):
            radius = self._radius * math.cos(math.radians(elevation))
            painter.drawEllipse(self._place(np.zeros(2)), radius, radius)
        painter.setPen(_LIGHT)
        painter.drawText(self.rect(), Qt.AlignmentFlag.AlignLeft, f"{len(self.lights)} lights")
        painter.setPen(_LAMP)
        lamp = f"Drag to\nrelight\n{math.degrees(math.asin(self.lamp[2])):.0f}° up"
        painter.drawText(self.rect(), Qt.AlignmentFlag.AlignRight, lamp)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(_LIGHT)
        strengths = np.linalg.norm(self.lights, axis=1)
        for light, strength in zip(self.lights, strengths, strict=True):
            size = 3 * math.sqrt(strength / strengths.mean())
            painter.drawEllipse(self._place(light / strength), size, size)
        painter.setBrush(_LAMP)
        painter.drawEllipse(self._place(self.lamp), 7.0, 7.0)
        painter.end()
