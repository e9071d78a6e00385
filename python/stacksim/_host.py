"""The program, in a Python process of its own: the installed command, and the host of policies."""

import copy
import functools
import linecache
import pickle
import signal
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path

from . import _native


def main() -> int:
    return _execute(sys.argv[1:], {}, b"")


def _execute(arguments: list[str], policies: Mapping[str, object], pickled: bytes) -> int:
    # Python's own handler would never get to run.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    makers = [(name.lower(), functools.partial(_instance, policy)) for name, policy in policies.items()]
    return _native.main(["stacksim", *arguments], _native.__file__, list(makers), pickled)


def _instance(policy: object) -> object:
    return policy() if isinstance(policy, type) else copy.deepcopy(policy)


def report(name: str, error: BaseException) -> None:
    """The program calls it just before it ends."""
    sys.stdout.flush()
    print(f"error: the policy {name} failed\n{''.join(traceback.format_exception(error))}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    search_path, sources, code, identity = pickle.loads(Path(sys.argv[1]).read_bytes())
    sys.path[:] = search_path
    linecache.cache.update(sources)
    # What a policy prints must not get into the result.
    sys.stdout = sys.stderr
    sys.exit(_execute(sys.argv[2:], pickle.loads(code), identity))
