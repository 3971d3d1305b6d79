"""Brings the JSON of a saved program from each older format to the next. No class of this release plays a part."""

from collections.abc import Callable, Iterator
from typing import Any

Record = dict[str, Any]


def _records(data: Any, herd: Record | None = None) -> Iterator[tuple[Record, Record | None]]:
    """Every record, parents first, with the herd that it is in."""
    if isinstance(data, list):
        for entry in data:
            yield from _records(entry, herd)
    elif isinstance(data, dict):
        yield data, herd
        inner = [value for key, value in data.items() if key != "value"]
        yield from _records(inner, data if data["is"].lower() == "herd" else herd)


def _count_turns(program: Record) -> None:
    """Format 1 handed a buffer round numbered stages of cores. Give each of those cores a counting lock for it."""
    turns = [(record, herd) for record, herd in _records(program) if herd and record["is"] == "lock"]
    numbers = {buffer["register"]: number for number, buffer in enumerate(program["buffers"])}
    locks: dict[tuple[str, int], dict[tuple[int, ...], int]] = {}
    program["locks"] = []
    for turn, herd in turns:
        own, number = locks.setdefault((turn["register"], turn["stage"]), {}), numbers[turn["register"]]
        turn["cores"] = [tuple(herd["cores"][position]) for position in turn["cores"]]
        for core in [core for core in turn["cores"] if core not in own]:
            own[core], buffer = len(program["locks"]), program["buffers"][number]
            program["locks"].append(
                {
                    "is": "counting lock",
                    "name": buffer["name"],
                    "tile": list(core),
                    "initial": 0 if turn["stage"] else turn["stage_sizes"][-1],
                    "location": buffer["location"],
                    "counts_room": not turn["stage"],
                    "buffers": [number],
                }
            )
    for turn, _ in turns:
        register, stage, sizes, cores = (
            turn.pop(key) for key in ("register", "stage", "stage_sizes", "cores")
        )
        if turn.pop("acquire"):
            uses = [(core, locks[register, stage][core]) for core in cores]
            turn.update({"is": "acquire", "count": sizes[stage - 1]})
        else:
            following = locks.get((register, (stage + 1) % len(sizes)), {})
            uses = [(core, lock) for core in cores for lock in following.values()]
            turn.update({"is": "release", "count": 1, "register": register})
        turn["locks"] = [{"is": "lock use", "core": list(core), "lock": lock} for core, lock in uses]


def _from_format_1(program: Record) -> Record:
    """Format 1 named each record after a class, and held buffer N in the register bN."""
    for record, _ in _records(program):
        record["is"] = record["is"].lower()
    for number, buffer in enumerate(program["buffers"]):
        buffer["register"] = f"b{number}"
    _count_turns(program)
    return program


MIGRATIONS: dict[int, Callable[[Record], Record]] = {1: _from_format_1}
