"""What a saved table holds beside its tallies. docs/file-formats.md lists the arrays."""

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays, in_folder
from planrl.agents.planq.skills.interface import Attempt
from planrl.agents.planq.skills.table.entries import count_handover
from planrl.agents.planq.skills.table.learner import TableLearner
from planrl.agents.planq.skills.table.transition_model import CUT_SHORT, NONE, TARGET, relink
from planrl.agents.planq.skills.table.values import enqueue
from planrl.agents.planq.skills.table.watchers import list_watchers
from planrl.agents.saved_fields import check_range, fields, load_fields

_ALIASING = "varies last_source last_edge surprises"
_EXPLORER = "seeks_untried searched_in actions"
_LEARNER = "scale_version backup_credit discoveries quiet_steps"
_WATCHERS = "observation all_watch"
_TRAIL = "observations length operator may_have_ended"


def state_dict(learner: TableLearner) -> NamedArrays:
    model, policy = learner.table.model, learner.policy
    states, entries, handovers = model.states.count, policy.entries, policy.entries.handovers
    return {
        "keys": model.states.keys[:states],
        "schemas": model.schemas[:states],
        "edges": model.edges[: model.edge_count, : TARGET + 1],
        "logged": model.logged[: model.edge_count if model.logged.any() else 0],
        "entries": entries.counts[:states],
        "handovers": handovers.events[: len(handovers)],
        "handover_counts": handovers.own[: len(handovers), 0],
        "starts": policy.starts,
        "side_effects": learner.table.side_effects,
        "comparisons": policy.aliasing.comparisons,
        **fields(policy.aliasing, _ALIASING, states),
        "task/entrants": entries.entrants[:states],
        "task/parents": entries.classes(),
        "task/representatives": learner.watchers.representatives,
        **in_folder("progress", _progress(learner)),
    }


def _progress(learner: TableLearner) -> NamedArrays:
    """Return what only a run that is to go on exactly as it would have needs."""
    function, routes, states = (
        learner.table.function,
        learner.policy.routes,
        learner.table.model.states.count,
    )
    on_route = routes.on_route[:states] == routes.route
    return {
        "values": function.values[:states],
        "discounts": function.discounts[: learner.table.model.edge_count],
        "side_effect_costs": function.side_effect_costs,
        "interrupts": learner.table.explorer.interrupts[: learner.table.model.edge_count],
        "queue": np.array(function.queue(), np.int64),
        "visits": learner.table.explorer.information.visits[:states],
        "departures": np.where(on_route, routes.departures[:states], NONE),
        "extra_left": np.where(on_route, routes.extra_left[:states], 0.0),
        **fields(routes, "ending"),
        **fields(learner.table.explorer, _EXPLORER, states),
        **fields(learner.table.explorer, "versions credits"),
        **fields(learner, _LEARNER),
        **fields(learner.watchers, _WATCHERS),
        **fields(learner.policy.trail, _TRAIL),
    }


def load_state_dict(
    learner: TableLearner, saved: Arrays, same_task: bool, running: Attempt | None
) -> None:
    _load_model(learner, saved)
    policy, symbolic = learner.policy, learner.symbolic
    states, entries = learner.table.model.states.count, policy.entries
    entries.counts[:states] = saved.take("entries", np.float64, (states,), below=np.inf)
    handovers = saved.take("handovers", np.int64, (None, 2))
    check_range(
        saved, "handovers", handovers, 0, np.array([learner.table.model.edge_count, states])
    )
    counts = saved.take("handover_counts", np.float64, (len(handovers),), below=np.inf)
    for (ending, state), count in zip(handovers.tolist(), counts.tolist(), strict=True):
        count_handover(entries, ending, state, count)
    load_fields(policy, "starts", saved)
    if "side_effects" in saved:  # Format 1 has none.
        load_fields(learner.table, "side_effects", saved, limits={"side_effects": (0, np.inf)})
    load_fields(policy.aliasing, "comparisons", saved)
    load_fields(policy.aliasing, _ALIASING, saved, states)
    if same_task:
        task, count = saved.within("task"), len(entries.parents)
        load_fields(entries, "entrants", task, states, {"entrants": (NONE, count)})
        load_fields(entries, "parents", task, limits={"parents": (0, count)})
        if np.any(entries.parents[entries.parents] != entries.parents):
            raise saved.damaged("its operators' classes make no sense")
        limits = {"representatives": (0, count)}
        load_fields(learner.watchers, "representatives", task, limits=limits)
    if "progress/values" in saved:
        _load_progress(learner, saved.within("progress"))
    if running:
        list_watchers(learner.watchers, running)
        learner.watchers.applicable_in[symbolic.applicable.get()] = symbolic.revision


def _load_model(learner: TableLearner, saved: Arrays) -> None:
    model, tallies = learner.table.model, learner.table.model.tallies
    schema_count, action_count = len(learner.policy.aliasing.comparisons), model.tries.shape[1]
    events, keys = tallies.events[: len(tallies)], saved.take("keys", np.int64, (None,))
    check_range(saved, "transitions", events[:, ::2], 0, np.array([schema_count, action_count]))
    counts = tallies.own[: len(tallies), 0] + tallies.others[: len(tallies), 0]
    check_range(saved, "transitions", counts, 0, 2.0**63)
    if np.isin(events[:, 1], range(CUT_SHORT + 1)).any():
        raise saved.damaged("a transition leaves an end state")
    edges = saved.take("edges", np.int64, (None, TARGET + 1))
    limits = np.array([len(keys), action_count, len(keys)])
    check_range(saved, "edges", edges, np.array([CUT_SHORT + 1, 0, 0]), limits)
    logged = saved.take("logged", np.float64, (None, model.logged.shape[1]))[: len(edges)]
    check_range(saved, "logged", logged[:, 0], 0, 2.0**63)
    learner.table.grow(len(keys) + len(edges) + 2 * len(events))
    model.logged[: len(logged)] = logged
    relink(model, keys, saved.take("schemas", np.int32, keys.shape, below=schema_count), edges)


def _load_progress(learner: TableLearner, saved: Arrays) -> None:
    function, routes, model = learner.table.function, learner.policy.routes, learner.table.model
    states, edges = model.states.count, model.edge_count
    load_fields(function, "values", saved, states, {"values": (0, 2)})
    load_fields(function, "discounts", saved, edges, {"discounts": (0, 2)})
    load_fields(function, "side_effect_costs", saved, limits={"side_effect_costs": (0, np.inf)})
    load_fields(learner.table.explorer, "interrupts", saved, edges)
    for state in saved.take("queue", np.int64, (None,), below=states).tolist():
        enqueue(function, state)
    load_fields(learner.table.explorer.information, "visits", saved, states)
    load_fields(
        routes, "departures extra_left ending", saved, states, {"departures": (NONE, edges)}
    )
    routes.route, routes.on_route[:states] = 1, routes.departures[:states] != NONE
    limits = {"actions": (NONE, model.tries.shape[1])}
    load_fields(learner.table.explorer, _EXPLORER, saved, states, limits)
    load_fields(learner.table.explorer, "versions credits", saved, limits={"versions": (1, np.inf)})
    load_fields(learner, _LEARNER, saved)
    load_fields(learner.watchers, _WATCHERS, saved)
    load_fields(learner.policy.trail, _TRAIL, saved, limits={"length": (0, np.inf)})
