"""How the terminal, the findings and errors word a gate."""

from ...stats.gates import Gate
from ..reports.words import number

MOST_GATES = 4


def gate_result(gate: Gate) -> str:
    if gate.value is None:
        return gate.reason or "not measured"
    return number(gate.value) + ("" if gate.threshold is None else f" against {gate.threshold:g}")


def gates_in_words(gates: list[Gate]) -> str:
    named = "; ".join(f"{gate.name}: {gate_result(gate)}" for gate in gates[:MOST_GATES])
    return named if len(gates) <= MOST_GATES else f"{named}; and {len(gates) - MOST_GATES} more"
