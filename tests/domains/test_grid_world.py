import numpy as np
import pytest
from PIL import Image

import planrl
from planrl.domains.grid_map import ROOMS, read_map
from planrl.domains.grid_world import GridWorld

UP, DOWN, LEFT, RIGHT = range(4)
COLOURS = {
    ".": (255, 255, 255),
    "#": (0, 0, 0),
    "S": (255, 0, 0),
    "G": (0, 255, 0),
    "~": (51, 51, 255),
    "?": (250, 240, 10),
}


@pytest.fixture
def paint(tmp_path):
    def paint(*rows):
        pixels = np.array([[COLOURS[mark] for mark in row] for row in rows], np.uint8)
        Image.fromarray(pixels).save(tmp_path / "map.png")
        return tmp_path / "map.png"

    return paint


def walk(env, *actions):
    env.reset(seed=0)
    for action in actions:
        observation, reward, terminated, _, _ = env.step(action)
    return observation.tolist(), reward, terminated


def test_moves_go_by_the_stride_and_stop_at_edges(paint):
    env = GridWorld(paint("...", ".S.", "...", "..G"), stride=0.75)
    assert walk(env, UP)[0] == [1.5, 0.75]
    assert walk(env, DOWN)[0] == [1.5, 2.25]
    assert walk(env, LEFT, LEFT, LEFT)[0] == [0.0, 1.5]
    assert walk(env, RIGHT, RIGHT)[0] == [2.25, 1.5]


def test_a_long_move_jumps_neither_a_wall_nor_the_goal(paint):
    world = paint("S#..", "G...", "....", "....")
    assert walk(GridWorld(world, stride=3), RIGHT) == ([0.5, 0.5], -1, False)
    assert walk(GridWorld(world, stride=3), DOWN) == ([0.5, 1.5], 0, True)
    assert walk(GridWorld(world, stride=3, reward=2), DOWN)[1] == 1


def test_a_move_from_a_sticky_pixel_fails_as_its_blue_says(paint):
    env = GridWorld(paint("S~.G"), stride=1)
    env.reset(seed=0)
    stuck = []
    for _ in range(3000):
        env.reset(options={"state": [1.5, 0.5]})
        stuck.append(env.step(RIGHT)[0][0] == 1.5)
    assert np.mean(stuck) == pytest.approx(0.9 * (1 - 0.2), abs=0.03)


def transparent_background(image):
    pixels = np.array(image.convert("RGBA"))
    pixels[(pixels == 255).all(axis=2)] = 0
    return Image.fromarray(pixels)


@pytest.mark.parametrize("suffix", ["png", "bmp", "gif", "tiff"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_every_kind_of_picture_reads_the_same(tmp_path, suffix, mode):
    with Image.open(ROOMS) as image:
        image.convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / f"map.{suffix}")
    assert GridWorld(tmp_path / f"map.{suffix}").fingerprint() == GridWorld().fingerprint()


def test_a_transparent_background_is_open_ground(tmp_path):
    with Image.open(ROOMS) as image:
        transparent_background(image).save(tmp_path / "map.png")
    assert np.array_equal(read_map(tmp_path / "map.png").cells, read_map(ROOMS).cells)


def test_a_start_painted_with_a_brush_is_its_middle(paint):
    assert read_map(paint("..S..", ".SSS.", "..S.G")).start == (2, 1)


@pytest.mark.parametrize(
    ("rows", "stride", "message"),
    [
        (["..G"], 1, "no start"),
        (["S.."], 1, "no goal"),
        (["S..", ".G?"], 1, r"pixel \(2, 1\) has the colour \(250, 240, 10\)"),
        (["S.S", "..G"], 1, r"two starts, at pixels \(0, 0\) and \(2, 0\)"),
        (["S.#.", ".#.G"], 1, r"goal at pixel \(3, 1\) cannot be reached"),
        (["S..", ".G.", "..."], 2, "in strides of 2"),
        (["S.G"], 0, "stride must be"),
    ],
)
def test_a_faulty_map_is_refused_by_its_pixel(paint, rows, stride, message):
    with pytest.raises(planrl.InputError, match=message):
        GridWorld(paint(*rows), stride)


@pytest.mark.parametrize("contents", [None, b"", b"S..G", ROOMS.read_bytes()[:900]])
def test_what_is_no_picture_is_refused(tmp_path, contents):
    if contents is not None:
        (tmp_path / "map.png").write_bytes(contents)
    with pytest.raises(planrl.InputError, match=r"map\.png: cannot read the map"):
        read_map(tmp_path / "map.png")


def test_a_huge_map_is_refused(tmp_path):
    Image.new("1", (5000, 2)).save(tmp_path / "map.png")
    with pytest.raises(planrl.InputError, match="a side may have 4096 pixels"):
        read_map(tmp_path / "map.png")
