"""Reads the map of a grid world from a picture (Grounds 2007, section 4.3.1).

White is open, black a wall, red the start and green the goal. Blue (r = g < 255, b = 255) is
sticky: a move from there fails with probability 0.9 (1 - r / 255).
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from planrl.domains.canvas import Frame
from planrl.errors import InputError
from planrl.jit import FloatTable

ROOMS = Path(__file__).with_name("rooms.png")
WALL, GOAL = -1.0, -2.0

_LARGEST_SIDE = 4096


@dataclass(frozen=True)
class GridMap:
    """A checked map. Pixel (x, y) counts from the top left, as in a paint program."""

    path: Path
    pixels: Frame
    cells: FloatTable  # [y, x]: the chance that a move from here fails, or WALL or GOAL
    start: tuple[int, int]


def read_map(path: str | Path) -> GridMap:
    """Read a map from any kind of picture file. What is transparent counts as white."""
    path = Path(path)
    pixels = _read_pixels(path)
    red, green, blue = np.moveaxis(pixels, 2, 0)
    wall = (red == 0) & (green == 0) & (blue == 0)
    start = (red == 255) & (green == 0) & (blue == 0)
    goal = (red == 0) & (green == 255) & (blue == 0)
    ground = (red == green) & (blue == 255)
    if (unknown := ~(wall | start | goal | ground)).any():
        y, x = np.unravel_index(unknown.argmax(), unknown.shape)
        raise InputError(
            f"{path}: pixel ({x}, {y}) has the colour {tuple(pixels[y, x].tolist())}, which has no "
            "meaning; use white, black, pure red, pure green or a tint of pure blue, unsmoothed"
        )
    if not start.any():
        raise InputError(f"{path}: no start; paint one pixel red (255, 0, 0)")
    if not goal.any():
        raise InputError(f"{path}: no goal; paint some pixels green (0, 255, 0)")
    cells = np.where(ground, 0.9 * (1 - red / 255), 0.0)
    cells[wall], cells[goal] = WALL, GOAL
    return GridMap(path, pixels, cells, _middle_of_start(path, start))


def _read_pixels(path: Path) -> Frame:
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as image:
            if max(image.size) > _LARGEST_SIDE:
                raise ValueError(f"a side may have {_LARGEST_SIDE} pixels, found {max(image.size)}")
            colours = ImageOps.exif_transpose(image).convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot read the map: {error}") from None
    paper = Image.new("RGBA", colours.size, "white")
    return np.array(Image.alpha_composite(paper, colours).convert("RGB"))


def _middle_of_start(path: Path, start: np.ndarray) -> tuple[int, int]:
    """A brush paints a spot of pixels: take its middle. Two separate spots are ambiguous."""
    ys, xs = np.nonzero(start)
    for along in xs, ys:
        if not np.bincount(along - along.min()).all():
            ends = along.argmin(), along.argmax()
            one, other = ((int(xs[end]), int(ys[end])) for end in ends)
            raise InputError(f"{path}: two starts, at pixels {one} and {other}")
    middle = np.argmin((xs - xs.mean()) ** 2 + (ys - ys.mean()) ** 2)
    return int(xs[middle]), int(ys[middle])
