"""Settings with their reasons: gathering, overriding, saving and loading them."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from fewscan.errors import InputError, Problems, unknown
from fewscan.io.outputs import check_format, read_json, write_json
from fewscan.planning.settings import Plan, Settings

Value = TypeVar("Value")
Kind = TypeVar("Kind", bound=Plan)
FORMAT = 1
TUNED = "The best on validation, by fewscan tune."


@dataclass(frozen=True)
class Decision:
    value: Any
    reason: str


Decisions = dict[str, Decision]
"""By full key, such as "schedule.steps"."""


class Draft:
    """A plan in the making. The first decision on a setting stands, and later rules build on it."""

    def __init__(self, fixed: Mapping[str, Decision]) -> None:
        self.decisions = dict(fixed)

    def decide(self, key: str, value: Value, reason: str) -> Value:
        """Propose a value, and return the one that holds."""
        held: Value = self.decisions.setdefault(key, Decision(value, reason)).value
        return held

    def decide_all(self, reason: str, group: str, **values: Any) -> None:
        for name, value in values.items():
            self.decide(f"{group}.{name}", value, reason)

    def finish(self, kind: type[Kind]) -> Kind:
        groups: dict[str, dict[str, Any]] = {group: {} for group in kind.model_fields}
        for key, decision in self.decisions.items():
            group, name = key.split(".")
            groups[group][name] = decision.value
        return kind.model_validate(groups)


def as_text(value: Any) -> str:
    """As --set takes it."""
    return value if isinstance(value, str) else json.dumps(value)


def because(reason: str, group: str, **values: Any) -> Decisions:
    """Several settings of one group, with one reason."""
    return {f"{group}.{name}": Decision(value, reason) for name, value in values.items()}


def check_overrides(
    given: Mapping[str, Decision], kind: type[Plan], method_settings: type[Settings]
) -> Decisions:
    """Check a user's settings, and give each its full key and its proper type."""
    groups: dict[str, Any] = {name: field.annotation for name, field in kind.model_fields.items()}
    fields = {
        f"{group}.{name}": field
        for group, settings in (groups | {"method": method_settings}).items()
        for name, field in settings.model_fields.items()
    }
    problems, checked = Problems(), {}
    for name, decision in given.items():
        with problems.gather():
            key = _full_key(name, fields)
            adapter: TypeAdapter[Any] = TypeAdapter(
                fields[key].rebuild_annotation(), config={"allow_inf_nan": False}
            )
            try:
                checked[key] = Decision(adapter.validate_python(decision.value), decision.reason)
            except ValidationError as error:
                cause = error.errors()[0]["msg"].replace("tuple", "list, such as [1,2]")
                problems.add(f"The setting {key} cannot be {decision.value!r}. {cause}.")
    problems.raise_any()
    return checked


def _full_key(name: str, keys: Iterable[str]) -> str:
    spellings = {key: key for key in keys} | {key.split(".")[1]: key for key in keys}
    if name not in spellings:
        raise unknown("setting", name, spellings)
    return spellings[name]


def explain(plan: Plan, decisions: Mapping[str, Decision]) -> Decisions:
    """Every setting of `plan`, with its reason."""
    groups = sorted(plan.model_dump(mode="json").items(), key=lambda g: g[0] in Plan.model_fields)
    return {
        key: Decision(value, decisions[key].reason if key in decisions else "The default.")
        for group, settings in groups
        for name, value in settings.items()
        if (key := f"{group}.{name}")
    }


class SavedPlan(BaseModel):
    """The content of plan.json."""

    format: int = FORMAT
    task: str
    method: str
    seed: int
    run: str = ""
    """A digest of the data and the options, by which a run is recognised when resumed."""
    settings: Decisions

    @property
    def digest(self) -> str:
        """Of the run and all its settings. A study must not mix the defaults of two releases."""
        values = [(key, decision.value) for key, decision in self.settings.items()]
        return hashlib.sha256(repr((self.run, values)).encode()).hexdigest()

    def save(self, path: Path) -> None:
        write_json(path, self.model_dump(mode="json"))

    @classmethod
    def load(cls, path: Path) -> "SavedPlan":
        try:
            saved = cls.model_validate(read_json(path))
        except ValidationError as error:
            raise InputError(
                f"{path}: this is not a fewscan plan. Give a model's plan.json."
            ) from error
        check_format(saved.format, FORMAT, path, "plan")
        return saved
