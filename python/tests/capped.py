"""`capped.py '{"RLIMIT_AS": 1000000}' PROGRAM ARGUMENT...` becomes the program, under those limits.

Subprocess's `preexec_fn` would do the same, but is unsafe once a test has started Dask's threads.
"""

import json
import os
import resource
import signal
import sys

for name, limit in json.loads(sys.argv[1]).items():
    resource.setrlimit(getattr(resource, name), (limit, limit))
# A write beyond RLIMIT_FSIZE then fails, as one on a full disk does.
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
os.execv(sys.argv[2], sys.argv[2:])
