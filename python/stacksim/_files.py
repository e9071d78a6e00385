"""The program's output folder and its tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from ._errors import InputError
from ._program import PathLike

_KEPT = " The results are kept"

# Before 3.1 pandas gets last digits wrong without this option, and from then on it warns of it.
_PANDAS_VERSION = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}


@contextmanager
def output_folder(out: PathLike | None) -> Iterator[Path]:
    """`out`, or a folder that is removed afterwards."""
    if out is not None:
        yield Path(out).expanduser().absolute()
        return
    with TemporaryDirectory(prefix="stacksim-") as folder:
        try:
            yield Path(folder)
        except InputError as error:
            advice = " Give out= to keep the results, so that nothing runs again"
            raise InputError(str(error).split(_KEPT)[0] + advice if _KEPT in str(error) else str(error)) from None


def read_table(path: Path) -> pd.DataFrame:
    # By default pandas takes a name such as "NA" for a missing value.
    table: pd.DataFrame = pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False, **_EXACT_FLOATS)
    return table
