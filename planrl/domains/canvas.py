"""Draws frames in a task's own coordinates, with y upwards."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Frame = NDArray[np.uint8]
Point = tuple[float, float]

INK, BODY, GOAL = "#333333", "#d9541e", "#2e9e4f"

_WIDTH = 400
_OVERSAMPLING = 2  # Pillow does not smooth edges, so draw large and shrink


class Canvas:
    """A white picture of the rectangle between two corners."""

    def __init__(self, lower_left: Point, upper_right: Point) -> None:
        from PIL import Image, ImageDraw

        (self._left, bottom), (right, self._top) = lower_left, upper_right
        self._scale = _WIDTH * _OVERSAMPLING / (right - self._left)
        height = round((self._top - bottom) * self._scale)
        self._image = Image.new("RGB", (_WIDTH * _OVERSAMPLING, height), "white")
        self._draw = ImageDraw.Draw(self._image)

    def line(self, points: Iterable[Point], colour: str, width: float) -> None:
        """Join `points`."""
        pixels = [self._pixel(point) for point in points]
        self._draw.line(pixels, colour, round(width * self._scale), joint="curve")

    def disc(self, centre: Point, colour: str, radius: float) -> None:
        """Fill a circle."""
        self._draw.circle(self._pixel(centre), radius * self._scale, colour)

    def frame(self) -> Frame:
        """Return the picture as rows of RGB pixels."""
        return np.array(self._image.reduce(_OVERSAMPLING))

    def _pixel(self, point: Point) -> Point:
        return (point[0] - self._left) * self._scale, (self._top - point[1]) * self._scale
