"""How long importing other tools' files takes, at one size and at ten times that.

    python benchmarks/importing_tools.py [SCALE]

Each import is the whole command, into an empty store. The baseline, in the same run, is a Python
that only parses the same files with `json`. Times are CPU seconds, so a busy machine matters less.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

BASELINE = """\
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.js*"):
    json.loads(path.read_text().removeprefix("window.BENCHMARK_DATA = "))
"""


def data_js(folder: Path, scale: int) -> str:
    benches = [{"name": f"b{n}", "value": n + 1.5, "unit": "ns/iter"} for n in range(50)]
    entries = [
        {"commit": {"id": f"{n:040x}"}, "date": 1.7e12 + n, "tool": "cargo", "benches": benches}
        for n in range(1, 200 * scale + 1)
    ]
    text = json.dumps({"entries": {"suite": entries}}, indent=2)
    (folder / "data.js").write_text(f"window.BENCHMARK_DATA = {text}")
    return f"data.js, {len(entries):,} commits of 50 values"


def asv(folder: Path, scale: int) -> str:
    (folder / "box").mkdir()
    for name in ("benchmarks.json", "box/machine.json"):
        (folder / name).write_text("{}")
    results = {f"toy.time_{n}": [[n + 1.5], [], "v1"] for n in range(50)}
    for n in range(1, 50 * scale + 1):
        about = {"commit_hash": f"{n:040x}", "date": 1.7e12 + n, "params": {"machine": "box"}}
        about |= {"result_columns": ["result", "params", "version"], "results": results}
        (folder / f"box/{n}.json").write_text(json.dumps(about))
    return f"asv, {50 * scale:,} commits of 50 benchmarks"


def trace(folder: Path, scale: int) -> str:
    def event(category: str, name: str, start: int, length: int) -> dict[str, object]:
        where = {"ph": "X", "pid": 1, "tid": 1, "ts": start, "dur": length}
        return {"cat": category, "name": name, **where, "args": {"correlation": start // 100}}

    calls = 10_000 * scale
    events = [event("cpu_op", f"ProfilerStep#{n}", n * calls * 10, calls * 10) for n in range(10)]
    for start in range(0, calls * 100, 100):
        events.append(event("cpu_op", "aten::mm", start + 1, 50))
        events.append(event("cuda_runtime", "cudaLaunchKernel", start + 10, 5))
        events.append(event("kernel", "gemm", start + 20, 60))
    (folder / "trace.json").write_text(json.dumps({"traceEvents": events}, indent=1))
    return f"trace, {len(events):,} events"


def cpu_seconds(command: list[str], folder: str) -> float:
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed.")
    return usage.ru_utime + usage.ru_stime


def main(scale: str = "1") -> None:
    for write in (data_js, asv, trace):
        for times in (int(scale), 10 * int(scale)):
            with tempfile.TemporaryDirectory() as folder:
                (files := Path(folder, "files")).mkdir()
                what = write(files, times)
                words = ["import", "--store", f"{folder}/store", str(files)]
                ours = cpu_seconds([sys.executable, "-m", "pacekeeper.app", *words], folder)
                baseline = cpu_seconds([sys.executable, "-c", BASELINE, str(files)], folder)
            print(f"{what:38} {ours:5.1f} s, json alone {baseline:4.2f} s: {ours / baseline:.0f}×")


if __name__ == "__main__":
    main(*sys.argv[1:])
