"""Time `pacekeeper import` on made-up tables of two sizes, from start to exit.

Beside each time stands that of a Python process which only reads the same file with the standard
library's csv or json. The first query after an import builds the database.
"""

import argparse
import csv
import hashlib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2020, 1, 1, tzinfo=UTC)
HEADER = ("commit", "probe", "metric", "value", "unit", "machine", "date")
PACEKEEPER = [sys.executable, "-m", "pacekeeper.app"]
READ_ONLY = {
    "csv": "import csv, sys; rows = list(csv.reader(open(sys.argv[1])))",
    "jsonl": "import json, sys; rows = list(map(json.loads, open(sys.argv[1])))",
}


def rows_of(count: int, series: int) -> Iterator[tuple[str | float, ...]]:
    """Each row is a run, which is the most work that a row can be."""
    noise = random.Random(8)
    for row in range(count):
        commit, probe = divmod(row, series)
        sha = hashlib.sha1(str(commit).encode()).hexdigest()
        date = (START + timedelta(seconds=row)).isoformat()
        yield sha, f"probe-{probe}", "step_time", noise.gauss(100, 1), "ms", "box", date


def write(path: Path, count: int, series: int) -> None:
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerow(HEADER)
            csv.writer(file).writerows(rows_of(count, series))
        else:
            objects = (dict(zip(HEADER, row, strict=True)) for row in rows_of(count, series))
            file.writelines(f"{json.dumps(each)}\n" for each in objects)


def timed(command: list[str], folder: Path) -> tuple[float, float, float, str]:
    """Seconds, CPU seconds, peak megabytes and the output."""
    began = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed.")
    cpu = usage.ru_utime + usage.ru_stime
    return time.perf_counter() - began, cpu, usage.ru_maxrss / 1024, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--series", type=int, default=100)
    parser.add_argument("--format", choices=READ_ONLY, default="csv")
    args = parser.parse_args()
    print("| Rows | Step | Seconds | CPU seconds | Times reading alone | Peak MB |")
    print("| --- " * 6 + "|")
    for count in (args.rows // 10, args.rows):
        with tempfile.TemporaryDirectory() as name:
            folder, file = Path(name), f"table.{args.format}"
            write(folder / file, count, args.series)
            steps = {
                "reading alone": [sys.executable, "-c", READ_ONLY[args.format], file],
                "import": [*PACEKEEPER, "import", file],
                "first query": [*PACEKEEPER, "sql", "--json", "SELECT count(*) AS n FROM results"],
                "import again": [*PACEKEEPER, "import", file],
            }
            figures = {step: timed(command, folder) for step, command in steps.items()}
        if json.loads(figures["first query"][3]) != [{"n": count}]:
            sys.exit("Rows were lost.")
        if "Nothing new" not in figures["import again"][3]:
            sys.exit("The second import added runs.")
        for step, (wall, cpu, peak, _) in figures.items():
            ratio = cpu / figures["reading alone"][1]
            print(f"| {count:,} | {step} | {wall:.1f} | {cpu:.1f} | {ratio:.1f} | {peak:,.0f} |")


if __name__ == "__main__":
    main()
