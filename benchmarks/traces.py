"""How long reading a trace takes, beside Holistic Trace Analysis (HTA).

    python benchmarks/traces.py TRACE.json.gz [PYTHON_WITH_HTA [ROUNDS]]

Each reading has a process of its own, and the two take turns. Imports are not timed. Ours goes
from the file to the summary by step and operator; HTA's is `TraceAnalysis`, before any analysis.
"""

import gzip
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

OURS = "from pacekeeper.app.report.traces import read_side", "read_side(path)"
HTA = (
    "from hta.trace_analysis import TraceAnalysis",
    "TraceAnalysis({0: str(path)}, str(path.parent))",
)
TIMED = """\
import pathlib, resource, sys, time
{}
path, start = pathlib.Path(sys.argv[1]), time.perf_counter()
{}
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def read(python: str, reader: tuple[str, str], trace: Path) -> tuple[float, float]:
    """The seconds, and the process's peak in MiB."""
    command = [python, "-c", TIMED.format(*reader), str(trace)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    seconds, peak = done.stdout.split()[-2:]
    return float(seconds), float(peak)


def main(path: str, hta_python: str | None = None, rounds: str = "5") -> None:
    readers = {"Pacekeeper": (sys.executable, OURS)}
    readers |= {"HTA": (hta_python, HTA)} if hta_python else {}
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(shutil.copyfile(path, Path(folder, "trace.json.gz")))
        print(f"{Path(path).name}: {len(gzip.decompress(trace.read_bytes())) / 1e6:.0f} MB of JSON")
        turns = [[read(*reader, trace) for reader in readers.values()] for _ in range(int(rounds))]
    for name, readings in zip(readers, zip(*turns, strict=True), strict=True):
        times, peaks = zip(*readings, strict=True)
        spread = f"{min(times):.2f} to {max(times):.2f}"
        print(f"{name:11} {statistics.median(times):.2f} s ({spread}), {max(peaks):.0f} MiB")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
