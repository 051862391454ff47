"""How often the first cause, and its line, are right for planted commits of one to three lines.

    python benchmarks/causes.py measure FOLDER [--only WORD...] [--together N] [--budget SECONDS]
    python benchmarks/causes.py score FOLDER [--only WORD...] [--show] [--again]
    python benchmarks/causes.py keep FOLDER

`measure` collects each commit once, and leaves runs.json.gz and raw.tar in FOLDER. `score` needs
no GPU. With --again it first makes the profiles anew from raw.tar's reports and traces.
`keep` adds FOLDER's runs to the tests' fixtures, which `score` reads too.
"""

import argparse
import atexit
import dataclasses
import gzip
import io
import lzma
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

import msgspec
from causes_plants import PLANTS, Plant, build, planted_lines

from pacekeeper.app.render.text import as_text
from pacekeeper.app.services.diff import compare_runs
from pacekeeper.app.services.explain import ComparisonReport, build_report
from pacekeeper.collectors.hardware.devices import visible_gpus
from pacekeeper.collectors.launch import core_watch
from pacekeeper.collectors.launch.agent_output import read_reports
from pacekeeper.collectors.launch.measurement import with_sharing_note
from pacekeeper.collectors.traces.launch_profile import with_profile
from pacekeeper.run import Run
from pacekeeper.storage.git.repository import Repository
from pacekeeper.storage.journal.files import Journal

STEPS = 40
THRESHOLD = 0.02
LARGEST_TAR = 15 * 2**20
FIXTURES = Path(__file__).resolve().parents[1] / "tests/analysis/causes/h200"
GATE = Path(__file__).resolve().with_name("causes_gate.py")


class Launch:
    """One `pacekeeper collect`, whose script waits at the gate."""

    def __init__(self, work: Path, model: str, branch: str, threads: int) -> None:
        self.name = f"{model}-base" if branch == "base" else branch
        self.folder = work / "launches" / self.name
        self.folder.mkdir(parents=True)
        os.mkfifo(self.folder / "go")
        command = [sys.executable, "-m", "pacekeeper.app", "collect", branch, "--no-control"]
        command += ["--steps", STEPS, "--name", model, "--store", self.folder / "store"]
        command += ["--trace", self.folder, "--", sys.executable, GATE]
        env = {"GATE": str(self.folder), "OMP_NUM_THREADS": str(threads)}
        # A second launch would wait at the gate for ever.
        env |= {"TORCHINDUCTOR_COMPILE_THREADS": "1", core_watch.SWITCH: "off"}
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=work / model,
                env=os.environ | env,
                stdout=log,
                stderr=log,
            )
        atexit.register(self.process.kill)

    def is_waiting(self) -> bool:
        return (self.folder / "ready").exists() or self.process.poll() is not None

    def finish(self, seconds: float) -> Run | None:
        self.process.send_signal(signal.SIGCONT)
        if self.process.poll() is None and (self.folder / "ready").exists() and seconds > 0:
            # Opened for reading too, so that this cannot block on a script that has died.
            with (self.folder / "go").open("r+b", buffering=0):
                time.sleep(0.05)
        try:
            self.process.wait(max(0, seconds))
        except subprocess.TimeoutExpired:
            self.process.kill()
        journal = Journal(self.folder / "store")
        return next((run for name in journal.names() for run in journal.read(name).runs), None)


def measure(args: argparse.Namespace, plants: list[Plant], work: Path) -> None:
    started, on_gpu = time.monotonic(), bool(visible_gpus())

    def left() -> float:
        return args.budget - (time.monotonic() - started)

    plants = [plant for plant in plants if on_gpu or not plant.needs_gpu]
    wanted = [(model, "base") for model in dict.fromkeys(plant.model for plant in plants)]
    wanted += [(plant.model, plant.branch) for plant in plants]
    # Compiling takes longest, so those launches start together, and first.
    wanted.sort(key=lambda launch: (launch[0] != "compiled", launch[1] != "base"))
    waves = -(-len(wanted) // args.together)
    first = sum(model == "compiled" or branch == "base" for model, branch in wanted)
    wanted[first:] = [launch for wave in range(waves) for launch in wanted[first + wave :: waves]]
    runs: dict[str, Run] = {}
    args.folder.mkdir(parents=True, exist_ok=True)
    while wanted and left() > 0:
        wave = [Launch(work, *one, threads=4 if on_gpu else 1) for one in wanted[: args.together]]
        del wanted[: args.together]
        patience = left() - 90
        while left() > max(0, patience) and not all(launch.is_waiting() for launch in wave):
            time.sleep(0.1)
        print(f"{time.monotonic() - started:4.0f} s  {len(wave)} launches wait", flush=True)
        # A waiting collector polls the GPU's driver, which would disturb the one that measures.
        for launch in wave:
            launch.process.send_signal(signal.SIGSTOP)
        for launch in wave:
            if run := launch.finish(min(left(), 25 if on_gpu else 90)):
                runs[launch.name] = _without_idle(run, len(wave) - 1)
            print(f"{time.monotonic() - started:4.0f} s  {_describe(launch, run)}", flush=True)
            (args.folder / "runs.json.gz").write_bytes(gzip.compress(msgspec.json.encode(runs)))
    _pack(work / "launches", args.folder / "raw.tar")


def _without_idle(run: Run, waiting: int) -> Run:
    """The other launches of its wave held the GPU at their gates, but not while it was timed."""
    environment = run.measurement.environment
    if not (others := int(environment.gpu.get("other_processes", 0))):
        return run
    gpu = {**environment.gpu, "other_processes": max(0, others - waiting)}
    found = dataclasses.replace(
        run.measurement, environment=dataclasses.replace(environment, gpu=gpu)
    )
    return dataclasses.replace(run, measurement=with_sharing_note(found))


def _describe(launch: Launch, run: Run | None) -> str:
    if not run or not run.measurement.profile or not (launch.folder / "seconds").exists():
        return f"{launch.name} has no profile:\n{(launch.folder / 'log').read_text()[-1200:]}"
    profile, seconds = run.measurement.profile, float((launch.folder / "seconds").read_text())
    return (
        f"{launch.name:24} step {_step(run) * 1e3:6.1f} ms, "
        f"GPU {(profile.gpu_busy or 0) * 1e3:5.1f} ms, "
        f"{len(msgspec.json.encode(profile)) / 1e3:3.0f} KB, {seconds:.2f} s of profiling"
    )


def _step(run: Run) -> float:
    return fmean(next(r.samples for r in run.measurement.results if r.metric == "step_time"))


def _pack(launches: Path, target: Path) -> None:
    """The reports, and as many traces as fit, smallest first."""

    def packed(path: Path) -> tuple[str, bytes]:
        data, name = path.read_bytes(), path.name
        if path.suffix == ".gz":
            data, name = gzip.decompress(data), "steps-0.trace"
        return f"{path.parent.name}/{name}.xz", lzma.compress(data, preset=1)

    patterns = ("*/steps-0.jsonl", "*/seconds", "*/times", "*/log", "*/*.json.gz")
    with ThreadPoolExecutor() as pool, tarfile.open(target, "w") as tar:
        files = pool.map(packed, [path for pattern in patterns for path in launches.glob(pattern)])
        for name, data in sorted(files, key=lambda file: len(file[1])):
            if tar.offset + len(data) < LARGEST_TAR:
                entry = tarfile.TarInfo(name)
                entry.size = len(data)
                tar.addfile(entry, io.BytesIO(data))


def summarise_again(folder: Path, runs: dict[str, Run], work: Path) -> None:
    with tarfile.open(folder / "raw.tar") as tar:
        for entry in tar:
            path = work / "raw" / entry.name.removesuffix(".xz")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(lzma.decompress(tar.extractfile(entry).read()))
    costs = []
    for name, run in runs.items():
        raw = work / "raw" / name
        if (raw / "steps-0.trace").exists() and (raw / "seconds").exists():
            started = time.perf_counter()
            profile = with_profile(run.measurement, read_reports(raw)[0]).profile
            seconds = time.perf_counter() - started + float((raw / "seconds").read_text())
            costs += [(seconds, name)] if _step(run) < 0.05 else []
            measurement = dataclasses.replace(run.measurement, profile=profile)
            runs[name] = dataclasses.replace(run, measurement=measurement)
    if costs:
        print("For steps under 50 ms, profiling added {:.2f} s at most ({})".format(*max(costs)))


def read_runs(folder: Path) -> dict[str, Run]:
    saved = gzip.decompress((folder / "runs.json.gz").read_bytes())
    runs = msgspec.json.decode(saved, type=dict[str, Run])
    return {name: run for name, run in runs.items() if not run.measurement.failure}


def keep(folder: Path) -> None:
    """Without the command's folders, the system and the packages, which no rule reads."""
    runs = read_runs(FIXTURES) if (FIXTURES / "runs.json.gz").exists() else {}
    for name, run in read_runs(folder).items():
        environment = run.measurement.environment
        software = {key: value for key, value in environment.software.items() if key != "os"}
        environment = dataclasses.replace(environment, software=software, packages={})
        found = dataclasses.replace(run.measurement, environment=environment)
        runs[name] = dataclasses.replace(run, command="python train.py", measurement=found)
    FIXTURES.mkdir(exist_ok=True)
    (FIXTURES / "runs.json.gz").write_bytes(gzip.compress(msgspec.json.encode(runs), mtime=0))


def explain(plant: Plant, runs: dict[str, Run], work: Path) -> tuple[ComparisonReport, bool, bool]:
    """With whether the first cause is right, and whether its line is."""
    sides = [runs[f"{plant.model}-base"]], [runs[plant.branch]]
    (comparison,) = compare_runs(*sides, THRESHOLD, Repository(work / plant.model))
    report = build_report(comparison, Repository(work / plant.model))
    if not report.causes:
        return report, False, False
    source, lines = report.causes[0].location.source, planted_lines(plant, work / plant.model)
    line = bool(source and source.file == plant.file and source.line in lines)
    return report, report.causes[0].kind == plant.kind, line


def score(args: argparse.Namespace, plants: list[Plant], work: Path) -> None:
    runs = read_runs(args.folder)
    if args.again:
        summarise_again(args.folder, runs, work)
    slower = right_kinds = right_lines = 0
    for plant in plants:
        if not {f"{plant.model}-base", plant.branch} <= runs.keys():
            continue
        report, kind, line = explain(plant, runs, work)
        cause = report.causes[0] if report.causes else None
        source = cause and cause.location.source
        if report.verdict == "slower":
            slower, right_kinds, right_lines = slower + 1, right_kinds + kind, right_lines + line
        found = (cause.kind if cause else "no cause") + (f": {source.text[:50]}" if source else "")
        marks = f"cause {'right' if kind else 'WRONG'}, line {'right' if line else 'WRONG'}"
        print(f"{plant.branch:24} {report.ratio:5.2f}× {report.verdict:7} {marks}  {found}")
        if args.show:
            print(as_text(report), end="\n\n")
    largest = max(len(msgspec.json.encode(run.measurement.profile)) for run in runs.values())
    print(f"On {next(iter(runs.values())).machine.name}, {slower} plants measured slower.")
    print(f"The first cause is right for {right_kinds}, and its line for {right_lines}.")
    print(f"The largest profile has {largest / 1e3:.0f} KB before compression.")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("action", choices=("measure", "score", "keep"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="plants with one of these words")
    parser.add_argument("--together", type=int, default=max(1, (os.cpu_count() or 1) - 2))
    parser.add_argument("--budget", type=float, default=3600)
    parser.add_argument("--show", action="store_true")
    parser.add_argument("--again", action="store_true")
    args = parser.parse_args()
    if args.action == "keep":
        keep(args.folder)
        return
    plants = [plant for plant in PLANTS if any(word in plant.branch for word in args.only)]
    with tempfile.TemporaryDirectory() as work:
        for model in {plant.model for plant in plants}:
            build(model, Path(work, model))
        (measure if args.action == "measure" else score)(args, plants, Path(work))


if __name__ == "__main__":
    main()
