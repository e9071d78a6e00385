"""Times stacksim on the work of docs/performance.md, beside whichever peers are given."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from timing import alternate, compare, measure

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[1]

LIBCACHESIM = """
import sys, libcachesim as peer
policy, path = sys.argv[1:]
if path.endswith(".csv"):
    columns = peer.ReaderInitParam(has_header=True, has_header_set=True, delimiter=",", obj_id_is_num=True)
    columns.obj_id_is_num_set, columns.time_field, columns.obj_id_field, columns.obj_size_field = True, 1, 3, 4
    reader = peer.TraceReader(path, peer.TraceType.CSV_TRACE, columns)
else:
    reader = peer.TraceReader(path, peer.TraceType.ORACLE_GENERAL_TRACE)
print(getattr(peer, policy)(200_000 * 4096).process_trace(reader)[0])
"""

MQSIM_WORKLOAD = {
    "Priority_Class": "HIGH",
    "Device_Level_Data_Caching_Mode": "WRITE_CACHE",
    "Channel_IDs": "0,1,2,3,4,5,6,7",
    "Chip_IDs": "0,1,2,3",
    "Die_IDs": "0,1",
    "Plane_IDs": "0,1",
    "Initial_Occupancy_Percentage": "70",
    "File_Path": "random.mqsim",
    "Percentage_To_Be_Executed": "100",
    "Relay_Count": "1",
    "Time_Unit": "NANOSECOND",
}


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.folder: Path = options.folder
        self.rounds: int = options.rounds

    def input(self, name: str) -> str:
        if not (self.folder / name).exists():
            subprocess.run([sys.executable, HERE / "inputs.py", name, self.folder], check=True)
        return name

    def run(self, scenario: Path, *settings: str) -> list[str]:
        return [str(self.options.stacksim), "run", str(scenario), "--json", *(f"--set={key}" for key in settings)]

    def convert_zipf(self) -> None:
        if not (self.folder / "zipf.sstrace").exists():
            convert = [str(self.options.stacksim), "trace", "convert", self.input("zipf.csv"), "--out", "zipf.sstrace"]
            measure(convert, self.folder)

    def python(self) -> None:
        self.convert_zipf()
        script, peer = str(HERE / "python_lru.py"), self.options.libcachesim
        ours, theirs = [sys.executable, script, "stacksim"], peer and [str(peer), script, "libcachesim"]
        costs = compare("LRU in Python", ours, theirs, self.folder, self.rounds)
        print("  miss ratios:", *(f"{float(cost.output):.5f}" for cost in costs))

    def cache(self) -> None:
        self.convert_zipf()
        for policy, their_policy in [("lru", "LRU"), ("s3-fifo", "S3FIFO")]:
            for trace, their_trace in [("zipf.sstrace", "zipf.oracleGeneral"), ("zipf.csv", "zipf.csv")]:
                ours = self.run(HERE / "cache.toml", f"workload.trace={trace}", f"layers.cache.policy={policy}")
                python = self.options.libcachesim
                theirs = python and [str(python), "-c", LIBCACHESIM, their_policy, their_trace]
                costs = compare(f"{policy}, {trace}", ours, theirs, self.folder, self.rounds)
                stats = json.loads(costs[0].output)["layers"]["cache"]["stats"]
                ratios = [stats["misses"] / (stats["misses"] + stats["hits"]), *(float(c.output) for c in costs[1:])]
                print("  miss ratios:", *(f"{ratio:.5f}" for ratio in ratios))

    def ssd(self) -> None:
        flow = "".join(f"<{key}>{value}</{key}>" for key, value in MQSIM_WORKLOAD.items())
        for tag in ["IO_Flow_Parameter_Set_Trace_Based", "IO_Scenario", "MQSim_IO_Scenarios"]:
            flow = f"<{tag}>{flow}</{tag}>"
        (self.folder / "workload.xml").write_text(flow)
        peer = self.options.mqsim
        theirs = peer and [str(peer[0]), "-i", str(peer[1]), "-w", "workload.xml"]
        ours = self.run(HERE / "ssd.toml", f"workload.trace={self.input('random.mqsim')}")
        compare("ssd", ours, theirs, self.folder, self.rounds)

    def hdd(self) -> None:
        trace, peer = self.folder / self.input("random.disksim"), self.options.disksim
        # DiskSim looks for a parameter file's parts in the working directory.
        theirs = peer and ["env", "-C", str(peer[1].parent), *map(str, peer), "stdout", "ascii", str(trace), "0"]
        compare("hdd", self.run(HERE / "hdd.toml", f"workload.trace={trace}"), theirs, self.folder, self.rounds)

    def stack(self) -> None:
        requests, released = 2_000_000, self.options.released
        ours = self.run(REPOSITORY / "examples/hbase-on-smr.toml", f"workload.requests={requests}", "workload.warmup=0")
        costs = compare("stack", ours, released and [str(released), *ours[1:]], self.folder, self.rounds)
        print(f"  {costs[0].cpu_s / requests * 1e6:.2f} us for each request")

    def scaling(self) -> None:
        def cluster(nodes: int, requests: int) -> list[str]:
            load = [f"workload.requests={nodes * requests}", f"workload.rate={nodes * 100}"]
            size = [f"layers.hbase.servers={nodes}", f"layers.hbase.regions={nodes}", f"layers.hdfs.nodes={nodes}"]
            return self.run(HERE / "cluster.toml", f"workload.keys={nodes * 20_000}", *load, *size)

        runs = [cluster(10, 100_000), cluster(10, 1_000_000), cluster(100, 100_000)]
        base, *larger = alternate(runs, self.folder, self.rounds)
        for name, cost in zip(["requests", "nodes"], larger, strict=True):
            time, memory = cost.cpu_s / base.cpu_s, cost.memory_mib / base.memory_mib
            print(f"ten times the {name}: {time:.1f} times the time, {memory:.2f} times {base.memory_mib:.0f} MiB")
        compare("1,000 nodes", cluster(1000, 10_000), None, self.folder, 1)

    def long_run(self) -> None:
        unit = self.run(HERE / "cache.toml", "workload.generator=synthetic", "workload.requests=10000000")
        scenarios = sorted(HERE.glob("long-run/*.toml"))
        base, *costs = alternate([unit, *map(self.run, scenarios)], self.folder, self.rounds)
        for scenario, cost in zip(scenarios, costs, strict=True):
            reached = json.loads(cost.output)["long_run"]["reached"]
            line = f"{scenario.stem}: {cost.cpu_s / base.cpu_s:.1f} times {base.cpu_s:.2f} s, {cost.memory_mib:.0f} MiB"
            print(line if reached else f"{line}, and the long run was not reached")


def main() -> None:
    def path(text: str) -> Path:
        return Path(text).absolute()

    kinds = ["cache", "python", "ssd", "hdd", "stack", "scaling", "long_run"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--stacksim", type=path, default=REPOSITORY / "target/release/stacksim")
    parser.add_argument("--folder", type=path, default=REPOSITORY / "target/speed", help="keeps 1.3 GB of traces")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--libcachesim", type=path, metavar="PYTHON", help="a Python that has libcachesim")
    parser.add_argument("--mqsim", type=path, nargs=2, metavar=("PROGRAM", "SSDCONFIG_XML"))
    parser.add_argument("--disksim", type=path, nargs=2, metavar=("PROGRAM", "ATLAS10K_PARV"))
    parser.add_argument("--released", type=path, metavar="PROGRAM", help="an earlier stacksim, as the stack's peer")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for kind in options.only:
        getattr(Bench(options), kind)()


if __name__ == "__main__":
    main()
