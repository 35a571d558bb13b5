"""What a saved spatial skill holds beside its tallies, and the checks that kernels rely on."""

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.planq.skills.spatial import experience as motion
from planrl.agents.planq.skills.spatial import success
from planrl.agents.planq.skills.spatial.grid import window
from planrl.agents.planq.skills.spatial.models import SpatialModels
from planrl.agents.saved_fields import check_range


def state_dict(experience: SpatialModels) -> NamedArrays:
    names = "\0".join(experience.pose_names.values()).encode(errors="replace")
    return {
        "spent": experience.spent,
        "map_lives": np.array([experience.steps, experience.map_changes]),
        "poses": np.array([*experience.pose_names], np.int64),
        "pose_names": np.frombuffer(names, np.uint8),
    }


def load_state_dict(experience: SpatialModels, saved: Arrays) -> None:
    _check_tallies(experience, saved)
    experience.motion.absorb(loaded=True)
    experience.spent[:] = saved.take("spent", np.float64, experience.spent.shape, below=np.inf)
    check_range(saved, "spent", experience.spent, 0, None)
    if "map_lives" in saved:
        lives = saved.take("map_lives", np.int64, (2,), below=np.inf)
        experience.steps, experience.map_changes = lives.tolist()
    names = saved.take("pose_names", np.uint8, (None,)).tobytes().decode(errors="replace")
    poses = saved.take("poses", np.int64, (None,)).tolist()
    experience.pose_names.update(zip(poses, names.split("\0"), strict=False))


def _check_tallies(experience: SpatialModels, saved: Arrays) -> None:
    tables = experience.motion.tallies, experience.successes, experience.changes
    steps, tries, changes = (table.events[: len(table)] for table in tables)
    dimensions = experience.motion.dimensions()
    check_range(
        saved, "dimensions", steps[:, motion.DIMENSIONS], max(dimensions, 1), min(dimensions + 1, 4)
    )
    offsets = len(window(dimensions)) if dimensions else 0
    for name, values, below in (
        ("actions", steps[:, motion.ACTION], experience.actions),
        ("offsets", steps[:, motion.OFFSET], offsets),
        ("harms", steps[:, motion.HARM], motion.SET_BACK + 1),
        ("windows", steps[:, motion.CELLS + offsets :], 1),
        ("schemas", np.append(tries[:, success.SCHEMA], changes[:, 0]), experience.schema_count),
        ("actions", tries[:, success.ACTION], experience.actions),
        ("targets", tries[:, success.TARGETS] >> offsets, 1),
    ):
        check_range(saved, name, values, 0, below)
    for table in tables:
        amounts = (table.own + table.others)[: len(table)]
        check_range(saved, "counts", amounts[:, 0], 1, np.inf)
        check_range(saved, "sums", amounts, 0, np.inf)
