"""A scenario and its settings, in a form that the program takes and that can be sent to another machine."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from . import _toml
from ._errors import InputError
from ._program import PathLike


@dataclass(frozen=True)
class Scenario:
    path: Path | None
    contents: bytes | None
    """Needed where `path` does not lead to the scenario."""
    settings: tuple[str, ...]

    @staticmethod
    def of(source: PathLike | Mapping[str, Any], settings: Mapping[str, Any] | None) -> "Scenario":
        given = tuple(_setting(key, value) for key, value in _by_key(settings or {}))
        if isinstance(source, Mapping):
            return Scenario(
                None, _toml.document(source).encode(), (_workload_setting(source), *_preset_settings(source), *given)
            )
        return Scenario(Path(source).expanduser().absolute(), None, given)

    def searches(self) -> bool:
        """Whether its study runs only some points. A scenario that cannot be read is left for the program to refuse."""
        with suppress(OSError, ValueError, AttributeError):
            contents = self.contents or Path(str(self.path)).read_bytes()
            is_set = "study.search=true" in self.settings
            return is_set or bool(tomllib.loads(contents.decode("utf-8-sig")).get("study", {}).get("search"))
        return False

    def portable(self) -> "Scenario":
        """The same, for a machine that may not have the file."""
        return Scenario(self.path, self.path.read_bytes(), self.settings) if self.path else self

    @contextmanager
    def arguments(self) -> Iterator[list[str]]:
        """The program's arguments. They hold until the context ends."""
        settings = [f"--set={setting}" for setting in self.settings]
        if self.contents is None or self._is_at_its_path():
            yield [str(self.path), *settings]
            return
        with TemporaryDirectory(prefix="stacksim-") as folder:
            copy = Path(folder, self.path.name if self.path else "scenario")
            copy.write_bytes(self.contents)
            try:
                yield [str(copy), *settings]
            except InputError as error:
                raise InputError(str(error).replace(str(copy), copy.name)) from None

    def _is_at_its_path(self) -> bool:
        with suppress(OSError):
            return self.path is not None and self.path.read_bytes() == self.contents
        return False


def _by_key(settings: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Takes `layers` apart, since as a whole it would replace every layer's keys."""
    for key, value in settings.items():
        if key == "layers" and isinstance(value, Mapping) and all(isinstance(keys, Mapping) for keys in value.values()):
            yield from ((f"layers.{layer}.{name}", own) for layer, keys in value.items() for name, own in keys.items())
        else:
            yield key, value


def _setting(key: str, value: object) -> str:
    return f"{key}={_toml.value(value, key)}"


def _workload_setting(source: Mapping[str, Any]) -> str:
    """Repeats the workload as a setting, whose paths are relative to the working directory and not to the file."""
    axes = source.get("sweep")
    if isinstance(axes, Mapping) and "workload" in axes and not isinstance(axes["workload"], Mapping):
        # Whole workloads are an axis, which a setting of `workload` would cut down to one value.
        return _setting("sweep.workload", axes["workload"])
    return _setting("workload", source.get("workload", {}))


def _preset_settings(source: Mapping[str, Any]) -> Iterator[str]:
    """Repeats the presets that name files, for the same reason."""
    layers, axes = (table if isinstance(table := source.get(name), Mapping) else {} for name in ["layers", "sweep"])
    for name, layer in layers.items():
        preset, key = layer.get("preset") if isinstance(layer, Mapping) else None, f"layers.{name}.preset"
        if str(preset).endswith(".toml") and key not in axes:
            yield _setting(key, preset)
    for key, values in axes.items():
        if key.endswith(".preset") and ".toml" in str(values):
            yield _setting(f"sweep.{key}", values)
