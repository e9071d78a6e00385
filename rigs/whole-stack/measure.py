"""Runs one workload on a new file system in an emulated Linux, and prints what reached its disk."""

import argparse
import json
import os
import re
import shlex
import subprocess
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

MIB = 1 << 20
SECTOR_BYTES = 512
# Their columns in /sys/block/DISK/stat.
COUNTERS = {"reads": 0, "read_bytes": 2, "writes": 4, "write_bytes": 6, "flushes": 15}


def db_bench(rate: int, seconds: int, *flags: str, sizes_mib: tuple[int, int, int] = (2, 1, 8)) -> str:
    memtable, file, level_1 = (size * MIB for size in sizes_mib)
    return (
        "db_bench --db=/mnt/db --benchmarks=fillrandom,waitforcompaction --key_size=16 --value_size=400 --seed=42"
        " --compression_type=none --compression_ratio=1 --level_compaction_dynamic_level_bytes=false"
        f" --num={rate * seconds} --benchmark_write_rate_limit={rate * 416} --write_buffer_size={memtable}"
        f" --target_file_size_base={file} --max_bytes_for_level_base={level_1} {' '.join(flags)}"
    )


SYNCED_WRITES = ["append-fdatasync", "create-fsync", "overwrite-fdatasync", "overwrite-fsync"]
WORKLOADS = {
    "unsynced": db_bench(700, 90),
    "synced": db_bench(100, 100, "--sync=1"),
    "direct": db_bench(700, 90, "--use_direct_io_for_flush_and_compaction=1"),
    "long-logs": db_bench(600, 110, sizes_mib=(12, 4, 32)),
    **{mode: f"workload {mode} 2000 80" for mode in SYNCED_WRITES},
}


def run_guest(scratch: Path, folder: Path, options: argparse.Namespace) -> None:
    tools = scratch / "tools"
    environment = os.environ | {
        "QEMU_MODULE_DIR": f"{tools}/usr/lib/x86_64-linux-gnu/qemu",
        "LD_LIBRARY_PATH": f"{tools}/usr/lib/x86_64-linux-gnu:{tools}/lib/x86_64-linux-gnu",
    }

    def call(*command: str | Path) -> None:
        subprocess.run(command, cwd=folder, env=environment, check=True)

    job = {
        "FILE_SYSTEM": options.file_system,
        "OPTIONS": options.mount,
        "PREPARE": "workload prepare" if options.workload.startswith("overwrite") else "true",
        "WORK": WORKLOADS.get(options.workload, f"workload replay /job/trace {options.rate}"),
    }
    (folder / "job").write_text("".join(f"{name}={shlex.quote(value)}\n" for name, value in job.items()))
    with tarfile.open(folder / "job.tar", "w") as archive:
        archive.add(folder / "job", "job")
        if options.workload not in WORKLOADS:
            archive.add(options.workload, "trace")
    call("truncate", "-s", "+16M", "job.tar")
    call("truncate", "-s", options.size, "disk")
    if options.file_system == "ext4":
        call("mkfs.ext4", "-q", "-E", "lazy_itable_init=0,lazy_journal_init=0", *shlex.split(options.mkfs), "disk")
    else:
        call(tools / "sbin/mkfs.xfs", "-q", *shlex.split(options.mkfs), "disk")
    call(
        tools / "usr/bin/qemu-system-x86_64",
        *("-L", tools / "usr/share/qemu", "-L", tools / "usr/share/seabios"),
        *shlex.split("-accel tcg -cpu Westmere -smp 1 -m 2048 -nodefaults -nic none -display none -no-reboot"),
        *("-kernel", scratch / "vmlinuz", "-initrd", scratch / "initrd", "-serial", f"file:{scratch}/console"),
        *("-append", "console=ttyS0 quiet panic=-1 mitigations=off tsc=reliable"),
        *("-drive", "file=disk,format=raw,if=virtio,cache=unsafe,discard=unmap"),
        *("-drive", "file=job.tar,format=raw,if=virtio,cache=unsafe"),
    )
    call("tar", "xmf", "job.tar")


def journal_counts(text: str) -> tuple[int, int]:
    """The commits so far, and the blocks that they logged. Linux gives only the mean, rounded down."""
    mean_blocks = re.search(r"(\d+) logged blocks", text)
    commits = int(text.split()[0])
    return commits, commits * int(mean_blocks[1]) if mean_blocks else 0


def figures(folder: Path) -> dict[str, float]:
    output = (folder / "output").read_text()
    progress = re.search(r"([\d.]+) seconds (\d+) operations", output)
    if (folder / "status").read_text().strip() != "0" or not progress:
        raise SystemExit(f"the workload failed:\n{output}")
    start, end = ([int(field) for field in (folder / f"{when}.disk").read_text().split()] for when in ("start", "end"))
    measured: dict[str, float] = {"rate": int(progress[2]) / float(progress[1])}
    for name, column in COUNTERS.items():
        measured[name] = (end[column] - start[column]) * (SECTOR_BYTES if name.endswith("bytes") else 1)
    journals = [(folder / f"{when}.journal").read_text() for when in ("start", "end")]
    if all(journals):
        before, after = map(journal_counts, journals)
        measured |= {"commits": after[0] - before[0], "journal_bytes": (after[1] - before[1]) * 4096}
    return measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file_system", choices=["ext4", "xfs"])
    parser.add_argument("workload", help=f"a CSV file from `stacksim trace generate`, or one of {', '.join(WORKLOADS)}")
    parser.add_argument("--rate", type=float, default=1000, help="the requests of that file in a second")
    parser.add_argument("--size", default="8G", help="the size of the disk")
    parser.add_argument("--mkfs", default="", help="more arguments for mkfs")
    parser.add_argument("--mount", default="defaults", help="the options for mount")
    options, scratch = parser.parse_args(), Path(os.environ["SCRATCH"]).resolve()
    with TemporaryDirectory(dir=scratch) as folder:
        run_guest(scratch, Path(folder), options)
        print(json.dumps(figures(Path(folder)), indent=1))


if __name__ == "__main__":
    main()
