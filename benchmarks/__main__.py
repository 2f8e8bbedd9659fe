"""Print the tables of docs/benchmarks.md: all of them, or the parts that are named."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import choosing, extract, feed, growth, latency, stage_two
from benchmarks.common import show

RACES = {
    "extract": extract.cpu,
    "run": extract.default_run,
    "bf16": extract.bf16,
    "gpu": extract.gpu,
    "texture": extract.texture,
    "predict": latency.predict,
    "elasticnet": stage_two.elasticnet,
    "sweep": stage_two.sweep,
    "tune": stage_two.tune,
    "lazypredict": stage_two.lazypredict,
}
TABLES = {
    "feed": feed.table,
    "growth": growth.table,
    "backbones": choosing.backbones,
    "heads": choosing.heads,
}
HEADERS = ["Work", "Baseline", "Its time", "Ours", "Ratio", "Quality: the baseline's and ours"]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(RACES | TABLES))
    parser.add_argument("--runs", type=int, default=3, help="of each side; the median counts")
    arguments = parser.parse_args()
    parts = arguments.parts or [*RACES, *TABLES]
    if strange := set(parts).difference(RACES, TABLES):
        parser.error(f"there is no part called {min(strange)}")
    rows = []
    for part in filter(RACES.get, parts):
        with tempfile.TemporaryDirectory() as folder:
            for row in RACES[part](Path(folder), arguments.runs):
                print(*row, sep=" | ", file=sys.stderr)
                rows.append(row)
    if rows:
        show(rows, HEADERS)
    for part in filter(TABLES.get, parts):
        with tempfile.TemporaryDirectory() as folder:
            TABLES[part](Path(folder))


if __name__ == "__main__":
    main()
