"""`planrl planq`: planning and learning on the region grid."""

import click


@click.command("planq")
def command() -> None:
    """Learn to cross the region grid with PlanQ, HSMQ or flat Q-learning."""
