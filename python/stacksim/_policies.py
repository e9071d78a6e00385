"""Takes the policies that are Python objects out of a scenario, and runs the program with them."""

import inspect
import io
import linecache
import marshal
import pickle
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import CodeType
from typing import Any

import cloudpickle

from . import _program
from ._errors import InputError
from ._program import PathLike

_DECIDING_METHODS = ("evict", "admits", "place", "choose", "rank")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        # cloudpickle leaves out the names of the files, without which a traceback shows no lines.
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


class Policies:
    def __init__(self) -> None:
        self.by_name: dict[str, object] = {}

    def named(self, value: Any) -> Any:
        """The same value, with a name in place of each policy."""
        if isinstance(value, Mapping):
            return {key: self.named(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.named(item) for item in value]
        # pandas' series have a `rank` too.
        if hasattr(value, "tolist") or not any(callable(getattr(value, name, None)) for name in _DECIDING_METHODS):
            return value
        return next((name for name, known in self.by_name.items() if known is value), None) or self._add(value)

    def _add(self, policy: object) -> str:
        stem = f"py:{getattr(policy, 'name', _class_of(policy).__name__)}"
        taken = {name.lower() for name in self.by_name}
        names = (stem if number == 1 else f"{stem}-{number}" for number in range(1, len(taken) + 2))
        name = next(name for name in names if name.lower() not in taken)
        self.by_name[name] = policy
        return name

    @contextmanager
    def command(self, program: PathLike | None) -> Iterator[tuple[Path, Sequence[str]]]:
        """The program and its first arguments. They hold until the context ends."""
        if not self.by_name:
            yield _program.find(program), []
            return
        if program is not None:
            raise InputError(
                "policies in Python run in the build that was installed with the package: leave out program="
            )
        try:
            identity = cloudpickle.dumps(self.by_name) + self._module_sources()
            _Pickler(code := io.BytesIO()).dump(self.by_name)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(f"a policy cannot be copied to the program: {error}") from None
        # A notebook's cells are in no file, and a traceback should show their lines all the same.
        sources = {name: entry for name, entry in linecache.cache.items() if len(entry) == 4 and entry[1] is None}
        with TemporaryDirectory(prefix="stacksim-") as folder:
            file = Path(folder, "policies")
            file.write_bytes(pickle.dumps((sys.path, sources, code.getvalue(), identity)))
            yield Path(sys.executable), ["-m", "stacksim._host", str(file)]

    def _module_sources(self) -> bytes:
        """A class of an imported module is pickled by its name alone, which would not show that it has been edited."""
        sources = b""
        for base in (base for policy in self.by_name.values() for base in _class_of(policy).__mro__):
            with suppress(TypeError, OSError):
                sources += Path(inspect.getfile(base)).read_bytes()
        return sources


def _class_of(policy: object) -> type:
    return policy if isinstance(policy, type) else type(policy)
