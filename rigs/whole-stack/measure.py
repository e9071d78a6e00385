"""Runs one workload on a new file system in an emulated Linux, and prints what reached its disk."""

import argparse
import json
import os
import re
import shlex
import subprocess
import tarfile
from collections import Counter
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


def write_job(folder: Path, options: argparse.Namespace) -> None:
    """What a trace does before it drops the caches is its preparation, and is not measured."""
    job = {
        "FILE_SYSTEM": options.file_system,
        "OPTIONS": options.mount,
        "PREPARE": "workload prepare" if options.workload.startswith("overwrite") else "true",
        "WORK": WORKLOADS.get(options.workload, f"workload replay /job/trace {options.rate}"),
    }
    files = {}
    if options.workload not in WORKLOADS:
        header, requests = Path(options.workload).read_text().split("\n", 1)
        preparation, drop, measured = requests.rpartition("drop-caches,,,\n")
        files = {"preparation": f"{header}\n{preparation}", "trace": f"{header}\n{measured}"}
        if drop:
            job["PREPARE"] = "prepare_cold"
    files["job"] = "".join(f"{name}={shlex.quote(value)}\n" for name, value in job.items())
    with tarfile.open(folder / "job.tar", "w") as archive:
        for name, text in files.items():
            (folder / name).write_text(text)
            archive.add(folder / name, name)


def run_guest(scratch: Path, folder: Path, options: argparse.Namespace) -> None:
    tools = scratch / "tools"
    environment = os.environ | {
        "QEMU_MODULE_DIR": f"{tools}/usr/lib/x86_64-linux-gnu/qemu",
        "LD_LIBRARY_PATH": f"{tools}/usr/lib/x86_64-linux-gnu:{tools}/lib/x86_64-linux-gnu",
    }

    def call(*command: str | Path) -> None:
        subprocess.run(command, cwd=folder, env=environment, check=True)

    write_job(folder, options)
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
        *shlex.split("-D requests -trace virtio_blk_handle_read"),
    )
    call("tar", "xmf", "job.tar")


def journal_counts(text: str) -> tuple[int, int]:
    """The commits so far, and the blocks that they logged. Linux gives only the mean, rounded down."""
    mean_blocks = re.search(r"(\d+) logged blocks", text)
    commits = int(text.split()[0])
    return commits, commits * int(mean_blocks[1]) if mean_blocks else 0


def counters(folder: Path, when: str) -> list[int]:
    return [int(field) for field in (folder / f"{when}.disk").read_text().split()]


def write_reads(folder: Path, target: Path) -> None:
    """The reads of the measured work, as a block trace. Most requests go to the disk that is measured."""
    requests = re.findall(r"handle_read vdev (\S+) .* sector (\d+) nsectors (\d+)", (folder / "requests").read_text())
    ((disk, _),) = Counter(request[0] for request in requests).most_common(1)
    count = counters(folder, "end")[COUNTERS["reads"]] - counters(folder, "start")[COUNTERS["reads"]]
    extents = [(int(sector), int(sectors)) for device, sector, sectors in requests if device == disk][-count:]
    rows = (f"read,{sector * SECTOR_BYTES},{sectors * SECTOR_BYTES}\n" for sector, sectors in extents)
    target.write_text("op,offset,size\n" + "".join(rows))


def figures(folder: Path) -> dict[str, float]:
    output = (folder / "output").read_text()
    progress = re.search(r"([\d.]+) seconds (\d+) operations", output)
    if (folder / "status").read_text().strip() != "0" or not progress:
        raise SystemExit(f"the workload failed:\n{output}")
    start, end = counters(folder, "start"), counters(folder, "end")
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
    parser.add_argument("--reads", type=Path, help="where to save the disk's reads, as a block trace")
    options, scratch = parser.parse_args(), Path(os.environ["SCRATCH"]).resolve()
    with TemporaryDirectory(dir=scratch) as folder:
        run_guest(scratch, Path(folder), options)
        print(json.dumps(figures(Path(folder)), indent=1))
        if options.reads:
            write_reads(Path(folder), options.reads)


if __name__ == "__main__":
    main()
