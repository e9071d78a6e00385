"""Each kind of policy, written in Python, gives the same figures as its built-in twin."""

from collections import OrderedDict

import pytest

import stacksim


class Lru:
    def __init__(self):
        self.keys = OrderedDict()

    def hit(self, key, size):
        self.keys.move_to_end(key)

    def insert(self, key, size):
        self.keys[key] = None

    def evict(self):
        return self.keys.popitem(last=False)[0]

    def remove(self, key):
        del self.keys[key]


class Reused:
    def admits(self, offer):
        return offer.hits >= 1


class GcApart:
    streams = 2

    def place(self, write):
        return 0 if write.moved_from is None else 1


class Oldest:
    def choose(self, blocks):
        return max(blocks, key=lambda block: block.age)


class LargestFirst:
    def rank(self, file):
        return -file.compensated_size


def scenario(stack, workload, **layers):
    return {"stack": stack, "workload": {"warmup": 0, "requests": 20_000, **workload}, "layers": layers}


KEYS = {"generator": "kv", "keys": 5000, "pattern": "zipf", "value_size": [[100, 3], [5000, 1]], "delete_share": 0.05}
PAGES = scenario(
    ["cache", "ideal"],
    {"generator": "synthetic", "pattern": "zipf", "span": "64 MiB"},
    cache={"size": "2 MiB"},
    ideal={"latency": "1 ms"},
)
OBJECTS = scenario(
    ["objects", "ideal"],
    KEYS | {"read_share": 0.8},
    objects={"model": "object-cache", "size": "200 KB", "flash": "flash", "region_size": "64 KiB"},
    flash={"model": "ideal", "capacity": "2 MB", "latency": "1 ms"},
)
DRIVE = scenario(
    ["ssd"],
    {"generator": "synthetic", "read_share": 0, "pattern": "hot-cold"},
    ssd={"capacity": "16 MiB", "spare": 0.2, "write_buffer": 0, "pages_per_block": 16},
)
STORE = scenario(
    ["rocksdb", "ideal"],
    KEYS | {"pattern": "uniform"},
    rocksdb={"write_buffer_size": "256 KiB", "target_file_size_base": "128 KiB", "max_bytes_for_level_base": "1 MiB"},
)


@pytest.mark.parametrize(
    ("base", "key", "policy", "twin", "other"),
    [
        (PAGES, "layers.cache.policy", Lru, "lru", "fifo"),
        (OBJECTS, "layers.objects.policy", Lru, "lru", "fifo"),
        (OBJECTS, "layers.objects.flash_admission", Reused, "reused", "all"),
        (DRIVE, "layers.ssd.placement", GcApart, "gc-apart", "mixed"),
        (DRIVE, "layers.ssd.gc", Oldest, "fifo", "greedy"),
        (STORE, "layers.rocksdb.compaction_pri", LargestFirst, "by-compensated-size", "min-overlapping-ratio"),
    ],
)
def test_a_twin_gives_the_same_figures(base, key, policy, twin, other):
    def figures(choice):
        result = stacksim.run(base, {key: choice})
        return result["fingerprint"], result["media_write_bytes"]

    assert figures(policy) == figures(twin) != figures(other)


def test_an_exception_comes_with_the_users_own_traceback():
    class Faulty(Lru):
        def evict(self):
            return self.keys["nothing"]

    with pytest.raises(stacksim.RunError, match=r"(?s)py:faulty.*in evict.*return self.keys.*KeyError"):
        stacksim.run(PAGES, {"layers.cache.policy": Faulty})


def test_a_wrong_answer_or_a_wrong_kind_is_explained():
    class Stranger(Lru):
        def evict(self):
            return 10**12

    with pytest.raises(stacksim.RunError, match="does not hold"):
        stacksim.run(PAGES, {"layers.cache.policy": Stranger})
    with pytest.raises(stacksim.InputError, match="has no `hit`"):
        stacksim.run(PAGES, {"layers.cache.policy": Oldest})


def test_a_sweep_runs_again_once_its_policy_has_changed(tmp_path):
    class Reluctant(Lru):
        def __init__(self, promotes):
            super().__init__()
            self.promotes = promotes

        def hit(self, key, size):
            if self.promotes:
                super().hit(key, size)

    for promotes in [True, False]:
        axis = {"sweep.layers.cache.policy": [Reluctant(promotes), "lru", "fifo"]}
        own, lru, fifo = stacksim.sweep(PAGES, axis, out=tmp_path).results["layers.cache.stats.misses"]
        assert own == (lru if promotes else fifo) and lru != fifo


def test_every_latency_comes_as_a_frame():
    result = stacksim.run(DRIVE, latencies=True)
    assert len(result.latencies) == 20_000
    assert result.latencies["latency_s"].mean() == pytest.approx(result["workload.latency.all.mean_s"])
