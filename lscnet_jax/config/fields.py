"""Declaring a setting with its valid values, and checking it."""

import dataclasses
import typing
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from lscnet_jax.config import parts
from lscnet_jax.errors import ConfigError, nearest_hint

Value = bool | int | float | str | tuple[str, ...]
_KINDS: dict[type, str] = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
}


def between[Default](default: Default, low: float, high: float) -> Default:
    return dataclasses.field(default=default, metadata={"range": (low, high)})


def one_of[Default](default: Default, *choices: str, or_own: bool = False) -> Default:
    """With `or_own`, the user may name a part of their own instead."""
    return dataclasses.field(default=default, metadata={"choices": choices, "or_own": or_own})


def _choice(name: str, value: str, choices: tuple[str, ...], or_own: bool) -> str:
    if or_own and parts.is_part(value):
        return value
    if (word := value.lower()) not in choices:
        own = ", or your own as FILE.py:NAME or module:NAME" if or_own else ""
        raise ConfigError(
            f"{name} cannot be {value!r}. {nearest_hint(word, choices)} "
            f"Choices: {', '.join(choices)}{own}."
        )
    return word


def _checked(name: str, value: object, kind: type, field: dataclasses.Field[object]) -> object:
    rules = field.metadata
    if isinstance(value, np.generic):
        value = value.item()
    if kind is float and type(value) is int:
        value = float(value)
    if rules.get("or_own") and callable(value):
        value = parts.name_of(value)
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        raise ConfigError(f"{name} must be {_KINDS[kind]}, not {value!r}.")
    if "choices" in rules:
        return _choice(name, str(value), rules["choices"], rules["or_own"])
    if "range" in rules:
        low, high = rules["range"]
        if not low <= value <= high:
            raise ConfigError(
                f"{name} must be from {low} to {high}, not {value}. "
                f"The nearest valid value is {high if value > high else low}."
            )
    return value


@dataclass(frozen=True)
class Section:
    section: ClassVar[str]

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            name, value = f"{self.section}.{field.name}", getattr(self, field.name)
            if items := typing.get_args(field.type):
                values = value if isinstance(value, list | tuple | np.ndarray) else [value]
                value = tuple(_checked(name, each, items[0], field) for each in values)
            else:
                value = _checked(name, value, typing.cast(type, field.type), field)
            object.__setattr__(self, field.name, value)
        self._check_together()

    def _check_together(self) -> None:
        """Refuse values that are each in range but contradict one another."""

    def unused(self) -> list[str]:
        """The fields that make no difference, given the others."""
        return []
