"""The suite's parts. They are apart from the command, since its child processes must import them."""

from importlib import import_module

from threadpoolctl import threadpool_limits

from .rates import Rate, Scenario, measure

PARTS = ("ladder", "directions", "ranking", "study", "flip", "weights", "sittings", "thumbs")


def scenarios(part: str) -> list[Scenario]:
    return import_module(f".{part}", __package__).SCENARIOS


def measure_scenario(part: str, place: int, studies: int) -> list[Rate]:
    with threadpool_limits(1):
        return measure(scenarios(part)[place], studies)
