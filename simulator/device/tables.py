"""The base of a device's tables: frozen dataclasses that pydantic can check, and that do not import it.

Importing pydantic takes a quarter of a small run, so a preset, which the tests have checked, is built without it.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Self, dataclass_transform, get_args, get_origin


class Bounds:
    """Limits for a number, to go in `Annotated`. They have pydantic's names: `ge`, `gt` and `le`."""

    def __init__(self, **limits: float) -> None:
        self._limits = limits

    def __get_pydantic_core_schema__(self, number: type, schema_of: Callable[[type], Any]) -> Any:
        return schema_of(number) | self._limits


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(dataclasses.field,))
class Table:
    """A rule about several fields goes in `__post_init__`, and raises ValueError."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    __pydantic_config__: ClassVar = {"extra": "forbid", "allow_inf_nan": False}

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True, kw_only=True)

    @classmethod
    def field_types(cls) -> dict[str, Any]:
        """The type of each field, without its bounds."""
        return {field.name: _bare(field.type) for field in dataclasses.fields(cls)}

    @classmethod
    def unchecked(cls, fields: Mapping[str, Any]) -> Self:
        """From fields that are known to be right."""
        types = cls.field_types()
        return cls(**{name: _converted(types[name], value) for name, value in fields.items()})

    def model_dump(self) -> dict[str, Any]:
        """The fields, with a dictionary for each table."""
        return dataclasses.asdict(self)

    def model_copy(self, *, update: Mapping[str, Any]) -> Self:
        """A copy with other values for some fields, whose bounds are not checked."""
        return dataclasses.replace(self, **update)


def table_in(type_: Any) -> type[Table] | None:
    """The table that a field holds: alone, optionally, or as the values of a dictionary."""
    candidates = (one for one in (type_, *get_args(type_)) if isinstance(one, type))
    return next((one for one in candidates if issubclass(one, Table)), None)


def _bare(type_: Any) -> Any:
    return get_args(type_)[0] if get_origin(type_) is Annotated else type_


def _converted(type_: Any, value: Any) -> Any:
    origin, inner = get_origin(type_), [_bare(one) for one in get_args(type_)]
    if value is None:
        return None
    if type(None) in inner:
        return _converted(inner[0], value)
    if origin is dict:
        return {key: _converted(inner[1], entry) for key, entry in value.items()}
    if origin is tuple:
        types = inner[:1] * len(value) if inner[-1] is ... else inner
        return tuple(map(_converted, types, value))
    if table := table_in(type_):
        return table.unchecked(value)
    return type_(value) if type_ in (int, float) else value
