"""An LRU in Python on zipf.csv, in stacksim or as libCacheSim's plug-in: `python_lru.py stacksim|libcachesim`."""

import sys
from collections import OrderedDict
from typing import Any

CACHE_BYTES = 200_000 * 4096
REQUESTS = 5_000_000


class Lru:
    def __init__(self) -> None:
        self.keys: OrderedDict[int, None] = OrderedDict()

    def hit(self, key: int, _size: int) -> None:
        self.keys.move_to_end(key)

    def insert(self, key: int, _size: int) -> None:
        self.keys[key] = None

    def evict(self) -> int:
        return self.keys.popitem(last=False)[0]

    def remove(self, key: int) -> None:
        del self.keys[key]


def in_stacksim() -> float:
    import stacksim

    workload = {"trace": "zipf.sstrace", "limit": REQUESTS, "warmup": 0}
    layers = {"cache": {"size": CACHE_BYTES, "policy": Lru}}
    misses: int = stacksim.run({"stack": ["cache", "ideal"], "workload": workload, "layers": layers})[
        "layers.cache.stats.misses"
    ]
    return misses / REQUESTS


def in_libcachesim() -> Any:
    import libcachesim as peer

    cache = peer.PluginCache(
        cache_size=CACHE_BYTES,
        cache_init_hook=lambda _: OrderedDict(),
        cache_hit_hook=lambda keys, request: keys.move_to_end(request.obj_id),
        cache_miss_hook=lambda keys, request: keys.setdefault(request.obj_id),
        cache_eviction_hook=lambda keys, _: keys.popitem(last=False)[0],
        cache_remove_hook=lambda keys, key: keys.pop(key, None),
        cache_free_hook=lambda keys: keys.clear(),
    )
    reader = peer.TraceReader("zipf.oracleGeneral", peer.TraceType.ORACLE_GENERAL_TRACE)
    return cache.process_trace(reader, max_req=REQUESTS)[0]


if __name__ == "__main__":
    print(in_stacksim() if sys.argv[1] == "stacksim" else in_libcachesim())
