"""The families of tasks. To add one, subclass `Task` in a new file and list it here.

A task is known by its family and number, so the order of a family's random draws must not change.
"""

from benchmarks.random_tasks.families.errands import Lifted, Sites, Touch
from benchmarks.random_tasks.families.graph import Graph
from benchmarks.random_tasks.families.numeric import Numeric
from benchmarks.random_tasks.families.rooms import Rooms
from benchmarks.random_tasks.task import Task

FAMILIES: dict[str, type[Task]] = {
    kind.family: kind for kind in (Graph, Sites, Touch, Lifted, Rooms, Numeric)
}
