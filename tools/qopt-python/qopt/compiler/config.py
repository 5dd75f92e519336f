"""Rules that give each op its qconfig."""

import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

from qopt import _native
from qopt.frontends import qconfigs as torch_qconfigs
from qopt.frontends.source import Model, import_source
from qopt.runtime import Error
from qopt.runtime.arguments import Path, encode_path, read_text
from qopt.runtime.structures import get_class_name


class Config:
    """Rules for a model, from the least to the most specific. Each setter returns the config.

    A qconfig is the name of a recipe, None for float, a dictionary as in a config file, or a
    `torch.ao.quantization.QConfig`. A type is a module's class, a function, or the name of either.
    """

    def __init__(self, default: Any = None) -> None:
        """`default` is the global qconfig."""
        self._adopt(_parse({"global": _write_qconfig(default)}))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads a YAML or JSON file."""
        return cls()._adopt(_native.Config.load(encode_path(path)))

    @classmethod
    def from_torch(cls, mapping: Any) -> Self:
        """The rules of a `torch.ao.quantization.QConfigMapping`."""
        if not torch_qconfigs.is_mapping(mapping):
            raise Error(f"expected a QConfigMapping, not {type(mapping).__name__}")
        return cls()._adopt(_read_mapping(mapping)._rules)

    def save(self, path: Path) -> None:
        """Writes JSON, which `load` and `qopt-opt` read."""
        text = json.dumps(self._get_document(), indent=2, ensure_ascii=False)
        _native.write_file(encode_path(path), text + "\n")

    def set_global(self, qconfig: Any) -> Self:
        return self._adopt(_parse(self._get_document() | {"global": _write_qconfig(qconfig)}))

    def set_object_type(self, object_type: Any, qconfig: Any) -> Self:
        return self._set("object_type", [_write_type(object_type)], qconfig, object_type)

    def set_module_name_regex(self, regex: str | re.Pattern[str], qconfig: Any) -> Self:
        if isinstance(regex, re.Pattern):
            regex = "(?i)" * bool(regex.flags & re.IGNORECASE) + regex.pattern.removeprefix("(?i)")
        return self._set("module_name_regex", [regex], qconfig)

    def set_module_name(self, module_name: str, qconfig: Any) -> Self:
        return self._set("module_name", [module_name], qconfig)

    def set_module_name_object_type_order(
        self, module_name: str, object_type: Any, index: int, qconfig: Any
    ) -> Self:
        key = [module_name, _write_type(object_type), index]
        return self._set("module_name_object_type_order", key, qconfig)

    def flatten(self) -> dict[str, Any]:
        """The global qconfig under the empty key, then those of types and of module names."""
        return {key: json.loads(qconfig) for key, qconfig in self._rules.flatten()}

    def resolve(self, model: Model, example_inputs: Any = None) -> list[dict[str, Any]]:
        """The `name`, `qconfig` and deciding `rule` of each op, before any fusion."""
        rows = import_source(model, example_inputs, None, borrows=True).graph.resolve(self._rules)
        return [
            {"name": name, "qconfig": json.loads(text), "rule": rule} for name, text, rule in rows
        ]

    def __repr__(self) -> str:
        return f"Config({self._rules.serialize()})"

    def __getstate__(self) -> dict[str, Any]:
        return self._get_document()

    def __setstate__(self, document: dict[str, Any]) -> None:
        self._adopt(_parse(document))

    def _adopt(self, rules: _native.Config) -> Self:
        self._rules = rules
        return self

    def _get_document(self) -> dict[str, Any]:
        text = self._rules.serialize()
        document: dict[str, Any] = json.loads(text) if text.startswith("{") else {"global": text}
        return {"version": 1, "global": None} | document

    def _set(self, section: str, key: list[Any], qconfig: Any, object_type: Any = None) -> Self:
        if torch_qconfigs.reuses_input(qconfig):
            qconfig = self._get_document()["global"]
        types = [key[0]] if isinstance(object_type, type) else []
        added = _parse({section: [[*key, _write_qconfig(qconfig)]], "types": types})
        return self._adopt(self._rules.with_rules(added))


def _parse(document: Mapping[str, Any]) -> _native.Config:
    def write(value: Any) -> Any:
        if torch_qconfigs.is_qconfig(value):
            return torch_qconfigs.read_qconfig(value)
        if isinstance(value, Mapping):
            return {
                k if isinstance(k, str | int) else _write_type(k): write(v)
                for k, v in value.items()
            }
        if isinstance(value, list | tuple):
            return list(map(write, value))
        return value if isinstance(value, str | int | float | None) else _write_type(value)

    return _native.Config.parse(read_text(json.dumps(write(document), ensure_ascii=False)))


def _write_qconfig(qconfig: Any) -> Any:
    if not isinstance(qconfig, str | Mapping | None) and not torch_qconfigs.is_qconfig(qconfig):
        raise Error(
            "a qconfig is the name of a recipe, None, a dictionary or a torch QConfig, "
            f"not {type(qconfig).__name__}"
        )
    return qconfig


def _write_type(object_type: Any) -> str:
    if isinstance(object_type, str):
        return object_type
    if isinstance(object_type, type):
        return get_class_name(object_type)
    if not callable(object_type) or not hasattr(object_type, "__name__"):
        raise Error(f"expected a class, a function or a name, not {type(object_type).__name__}")
    return "torch." + str(object_type.__name__).partition(".")[0]


def _read_mapping(mapping: Any) -> Config:
    default = mapping.global_qconfig
    config = Config(default)
    # The forms of a function are one type here. Where they differ, the one that was set apart
    # from the others and from the global qconfig is meant, so it comes last.
    forms = {
        kind: (_write_type(_qualify(kind)).rstrip("_"), id(q))
        for kind, q in mapping.object_type_qconfigs.items()
    }
    counts = Counter(forms.values())
    types = mapping.object_type_qconfigs.items()
    for object_type, qconfig in sorted(
        types, key=lambda r: (-counts[forms[r[0]]], r[1] is not default)
    ):
        if not torch_qconfigs.reuses_input(qconfig):
            config.set_object_type(_qualify(object_type), qconfig)
    for regex, qconfig in mapping.module_name_regex_qconfigs.items():
        config.set_module_name_regex(regex, qconfig)
    for name, qconfig in mapping.module_name_qconfigs.items():
        config.set_module_name(name, qconfig)
    for (name, kind, index), qconfig in mapping.module_name_object_type_order_qconfigs.items():
        config.set_module_name_object_type_order(name, _qualify(kind), index, qconfig)
    return config


def _qualify(object_type: Any) -> Any:
    """In a mapping, a string is a method."""
    return f"torch.{object_type}" if isinstance(object_type, str) else object_type


def copy_as_config(recipe: Any) -> Config:
    return Config()._adopt(read_recipe(recipe))


def read_recipe(recipe: Any) -> _native.Config:
    """Takes every form of the argument `recipe`."""
    if isinstance(recipe, str | os.PathLike):
        return _native.Config.load(encode_path(recipe))
    if isinstance(recipe, Mapping):
        return _parse({key or "global": value for key, value in recipe.items()})
    if torch_qconfigs.is_mapping(recipe):
        recipe = _read_mapping(recipe)
    elif torch_qconfigs.is_qconfig(recipe):
        recipe = Config(recipe)
    if not isinstance(recipe, Config):
        raise Error(
            "recipe must be a name such as 'int8-static', a qopt.Config, the path of a config "
            f"or a torch QConfigMapping, not {type(recipe).__name__}"
        )
    return recipe._rules
