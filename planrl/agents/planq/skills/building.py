"""Builds the skills that a model asks for, and no others."""

from planrl.agents.hyperparameters import Hyperparameters
from planrl.agents.planq.skills.classic import ClassicSkill
from planrl.agents.planq.skills.interface import Context, Skill
from planrl.agents.planq.skills.tabular import TableSkill
from planrl.agents.planq.skills.user import UserSkill
from planrl.agents.symbolic.model import Model, SkillSpec, SymbolicModel
from planrl.domains.adapter import action_range
from planrl.errors import InputError


def build_skills(
    model: Model, context: Context, classic: Hyperparameters | None, sees_one_number: bool
) -> list[Skill]:
    """Return the table, if any operator is left to it, and then the others in order of name."""
    given = model.skills if isinstance(model, SymbolicModel) else {}
    views = model.abstraction if isinstance(model, SymbolicModel) else {}
    _check_actions(context, [name for name in model.operator_names if name not in given])
    skills: list[Skill] = []
    rest = []
    for name in model.operator_names:
        if any(name in skill.names for skill in skills):
            continue
        if name in given:
            skills.append(UserSkill(name, context, given[name]))
        elif isinstance(spec := views.get(name), SkillSpec):
            skills.append(spec.build(name, context))
        else:
            rest.append(name)
    if not rest:
        return skills
    if classic:
        return [ClassicSkill(rest, context, classic), *skills]
    return [TableSkill(rest, context, sees_one_number), *skills]


def _check_actions(context: Context, learned: list[str]) -> None:
    try:
        if learned:
            action_range(context.agent.env)
    except InputError as error:
        raise InputError(
            f"to learn {', '.join(learned)}: {error}. Operators that have a skill of your own "
            "(`skills=`) take any actions"
        ) from None
