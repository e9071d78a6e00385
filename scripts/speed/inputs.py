"""Writes the traces that stacksim and its peers are timed on: `inputs.py NAME FOLDER`."""

import sys
from pathlib import Path

import numpy as np

PAGE_BYTES = 4096
MILLION = 1_000_000


def zipf(folder: Path) -> None:
    """20 million reads over 2 million shuffled pages, as CSV and in libCacheSim's binary format."""
    random = np.random.default_rng(1)
    weights = np.arange(1, 2 * MILLION + 1) ** -0.99
    pages = random.permutation(len(weights))[random.choice(len(weights), 20 * MILLION, p=weights / weights.sum())]
    rows = np.zeros(len(pages), dtype=[("time", "<u4"), ("id", "<u8"), ("size", "<u4"), ("next", "<i8")])
    rows["time"], rows["id"], rows["size"], rows["next"] = np.arange(len(pages)) // 10_000, pages + 1, PAGE_BYTES, -1
    rows.tofile(folder / "zipf.oracleGeneral")
    with (folder / "zipf.csv").open("w") as text:
        text.write("time,op,offset,size\n")
        offsets = (pages * PAGE_BYTES).tolist()
        text.writelines(f"{index / 10_000:.4f},read,{offset},{PAGE_BYTES}\n" for index, offset in enumerate(offsets))


def five_columns(path: Path, gap: float, decimals: int, sectors: int, read_share: float) -> None:
    """A million random requests of 4 and 8 KiB with Poisson arrivals, as MQSim and DiskSim read them."""
    random = np.random.default_rng(1)
    times, starts = random.exponential(gap, MILLION).cumsum(), random.integers(sectors // 16, size=MILLION) * 16
    rows = zip(times, starts, random.choice([8, 16], MILLION), random.random(MILLION) < read_share, strict=True)
    path.write_text("".join(f"{time:.{decimals}f} 0 {start} {size} {int(kind)}\n" for time, start, size, kind in rows))


if __name__ == "__main__":
    name, folder = sys.argv[1], Path(sys.argv[2])
    if name == "zipf.csv":
        zipf(folder)
    elif name == "random.mqsim":
        five_columns(folder / name, gap=1e5, decimals=0, sectors=600 * MILLION, read_share=0.7)
    else:
        five_columns(folder / name, gap=20, decimals=3, sectors=17_938_986, read_share=2 / 3)
