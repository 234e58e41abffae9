"""A job with a shuffle. `files` reads what was sent with it, and `gated DIR` waits for the test."""

import sys
import time
from collections.abc import Iterator
from operator import add
from pathlib import Path

from pyspark import SparkContext


def wait_for(path: Path) -> None:
    while not path.exists():
        time.sleep(0.2)


def read_files(_: int) -> str:
    import extra

    return " ".join([Path("note.txt").read_text(), Path("bundle/inner.txt").read_text(), extra.WORD])


def main(gate: Path | None) -> None:
    def pairs(part: int, numbers: Iterator[int]) -> Iterator[tuple[int, int]]:
        if gate:
            (gate / f"started-{part}").touch()
            wait_for(gate / "go")
        return ((n % 3, n) for n in numbers)

    with SparkContext() as spark:
        sums = spark.parallelize(range(100), 2).mapPartitionsWithIndex(pairs).reduceByKey(add).collect()
        print("sums:", sorted(sums), flush=True)
        if gate:
            (gate / "summed").touch()
            wait_for(gate / "stop")
        else:
            print("files:", spark.parallelize([0], 1).map(read_files).first())


main(Path(sys.argv[2]) if sys.argv[1] == "gated" else None)
