"""The families of tasks. To add one, subclass `Task` in a new file and list it here.

A task is known by its family and number, so the order of a family's random draws must not change.
"""

from benchmarks.random_tasks.families.assembly import Assembly
from benchmarks.random_tasks.families.blackout import Blackout
from benchmarks.random_tasks.families.cave import Cave
from benchmarks.random_tasks.families.courier import Courier
from benchmarks.random_tasks.families.crane import Crane
from benchmarks.random_tasks.families.elevator import Elevator
from benchmarks.random_tasks.families.errands import Lifted, Sites, Touch
from benchmarks.random_tasks.families.ferries import Ferries
from benchmarks.random_tasks.families.gates import Gates
from benchmarks.random_tasks.families.graph import Graph
from benchmarks.random_tasks.families.numeric import Numeric
from benchmarks.random_tasks.families.places import Places
from benchmarks.random_tasks.families.rooms import Rooms
from benchmarks.random_tasks.families.smithy import Smithy
from benchmarks.random_tasks.families.wildfire import Wildfire
from benchmarks.random_tasks.families.workshop import Workshop
from benchmarks.random_tasks.task import Task

DEFAULT_FAMILIES: tuple[type[Task], ...] = (Graph, Sites, Touch, Lifted, Rooms, Numeric)
# In the other families an operator can end in several ways, whose costs-to-go differ. They run
# only when they are named.
HARDER_FAMILIES: tuple[type[Task], ...] = (
    Courier,
    Workshop,
    Places,
    Gates,
    Ferries,
    Assembly,
    Crane,
    Wildfire,
    Smithy,
)
# No setting or rule of an agent may be chosen by these.
HELD_OUT_FAMILIES: tuple[type[Task], ...] = (Blackout, Cave, Elevator)

FAMILIES: dict[str, type[Task]] = {
    kind.family: kind for kind in (*DEFAULT_FAMILIES, *HARDER_FAMILIES, *HELD_OUT_FAMILIES)
}
