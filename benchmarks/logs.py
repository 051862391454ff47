"""How fast logs are imported, and in how much memory, beside reading their lines in Python.

    python benchmarks/logs.py [MEGABYTES [KIND...]]

Each kind of log is written at a tenth of the size (1,000 by default) and at the whole, and imported
by the real command into a new store. Times are processor time, with the command's start.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

CHATTER = (
    "node-07: [2025-03-01 10:00:00,123] [INFO] NCCL INFO Channel 03/0 : 5[5] -> 6[6] via P2P\n"
)
BASELINE = "import sys\nfor line in open(sys.argv[1], encoding='utf-8'): pass"
PATTERN = r"step (?P<step>\d+) took (?P<time_ms>[\d.]+)"


def nanogpt(n: int, ms: float) -> str:
    return f"iter {n}: loss 3.5560, time {ms:.2f}ms, mfu 21.08%\n"


def megatron(n: int, ms: float) -> str:
    return (
        f"15:  iteration {n:8}/99999999 | consumed samples: {n * 64:12} | elapsed time per "
        f"iteration (ms): {ms:.1f} | learning rate: 1.200E-07 | global batch size:    64 | "
        "lm loss: 1.100492E+01 | loss scale: 1.0 | number of skipped iterations:   0 |\n"
    )


def torchtitan(n: int, ms: float) -> str:
    return (
        f"[rank0]:[titan] 2026-05-20 08:21:{n % 60:02},{n % 1000:03} - root - INFO - \x1b[31mstep: "
        f"{n:2}  \x1b[32mloss: 11.17461  \x1b[33mmemory: 69.10GiB(94.81%)  \x1b[34mtps: "
        f"{1e6 / ms:,.0f}  \x1b[36mtflops: 758.00  \x1b[35mmfu: 33.69%\x1b[39m\n"
    )


def mllog(n: int, ms: float) -> str:
    event = {"namespace": "", "time_ms": 1759851766954 + 100 * n, "event_type": "POINT_IN_TIME"}
    event |= {"key": "tracked_stats", "value": {"train_step_time": ms / 1000}}
    return f" 0: :::MLLOG {json.dumps(event | {'metadata': {'file': 'train.py', 'step': n}})}\n"


def bar(n: int, ms: float) -> str:
    clock = f"{n // 36000}:{n // 600 % 60:02}:{n // 10 % 60:02}"
    return f"\r 45%|████▌     | {n}/99999999 [{clock}<1:00:00, {1000 / ms:5.2f}it/s, loss=2.31]"


KINDS: dict[str, Callable[[int, float], str]] = {
    "sparse": lambda n, ms: CHATTER * 20_000 + nanogpt(n, ms),
    "nanogpt": nanogpt,
    "modded": lambda n, _: f"step:{n}/99999999 train_time:{100 * n}ms step_avg:100.00ms\n",
    "megatron": megatron,
    "torchtitan": torchtitan,
    "mllog": mllog,
    "tqdm": bar,
    "pattern": lambda n, ms: f"epoch 3 step {n} took {ms:.2f} ms, loss 3.5560, lr 6.0e-04\n",
}


def write(path: Path, kind: str, megabytes: float) -> None:
    dice, n = random.Random(0), 0
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            lines = range(n + 1, (n := n + (1 if kind == "sparse" else 1000)) + 1)
            file.write("".join(KINDS[kind](at, dice.uniform(95, 105)) for at in lines).encode())


def cost(*arguments: str | Path) -> tuple[float, float]:
    """The seconds, and the process's peak in MB."""
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {arguments}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main(size: str = "1000", *kinds: str) -> None:
    print("kind          MB  seconds   MB/s  peak MB  × line reading  × a tenth")
    for kind in kinds or KINDS:
        times = []
        for megabytes in (float(size) / 10, float(size)):
            with tempfile.TemporaryDirectory() as folder:
                write(path := Path(folder, "job.log"), kind, megabytes)
                options = [
                    "--store",
                    f"{folder}/store",
                    *["--pattern", PATTERN] * (kind == "pattern"),
                ]
                seconds, peak = cost("-m", "pacekeeper.app", "import", path, *options)
                baseline, _ = cost("-c", BASELINE, path)
            times.append(seconds)
        print(
            f"{kind:10} {megabytes:5.0f} {seconds:8.1f} {megabytes / seconds:6.0f} {peak:8.0f} "
            f"{seconds / baseline:15.1f} {seconds / times[0]:10.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
