"""Builds the skills that a model asks for, and no others."""

from collections.abc import Callable

from planrl.agents.planq.skills.interface import Context, Skill
from planrl.agents.planq.skills.interpreted import InterpretedSkill, SkillAdapter
from planrl.agents.planq.skills.user import UserSkill
from planrl.agents.symbolic.model import Model, SkillSpec, SymbolicModel
from planrl.domains.adapter import action_range
from planrl.errors import InputError


def build_skills(
    model: Model, context: Context, make_default: Callable[[list[str]], Skill]
) -> list[Skill]:
    """Return the default skill, if any operator is left to it, and then the others by name."""
    given = model.skills if isinstance(model, SymbolicModel) else {}
    views = model.abstraction if isinstance(model, SymbolicModel) else {}
    _check_actions(context, [name for name in model.operator_names if name not in given])
    skills: list[Skill] = []
    rest = []
    for name in model.operator_names:
        if any(name in skill.names for skill in skills):
            continue
        if name in given:
            skills.append(SkillAdapter(UserSkill(name, context, given[name])))
        elif isinstance(spec := views.get(name), SkillSpec):
            built = spec.build(name, context)
            skills.append(SkillAdapter(built) if isinstance(built, InterpretedSkill) else built)
        else:
            rest.append(name)
    return [make_default(rest), *skills] if rest else skills


def _check_actions(context: Context, learned: list[str]) -> None:
    try:
        if learned:
            action_range(context.agent.env)
    except InputError as error:
        raise InputError(
            f"to learn {', '.join(learned)}: {error}. Operators that have a skill of your own "
            "(`skills=`) take any actions"
        ) from None
