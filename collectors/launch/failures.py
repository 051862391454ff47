"""Say why a launch gave no measurement, and what to do about it."""

import os
import re
import shlex
import signal
from pathlib import Path

from pacekeeper.collectors.launch.processes import Exit
from pacekeeper.paths import repository_root
from pacekeeper.run import Failure
from pacekeeper.timer import CANNOT_REPORT

_SHOWN_OUTPUT_LINES = 12
_OUT_OF_MEMORY = re.compile(
    r"out of memory|OutOfMemoryError|MemoryError|can't allocate memory|ALLOC_FAILED|bad_alloc"
)
_DEBUGGER = re.compile(r"^(\(Pdb\+*\)|ipdb>)", re.MULTILINE)
_ERROR_LINE = re.compile(r"^(?:\[rank\d+\]: )?([\w.]*(?:Error|Exception)\b.*)", re.MULTILINE)
_MISSING_FILE = re.compile(
    r"""No such file or directory:? \(?['"]?([^'"\n)]+)|can't open file '([^']+)'"""
    r"|([^\s:]+): (?:No such file or directory|not found)|FileNotFoundError: (\S+) not found"
)
_PATH = re.compile(r"[\w.-]*/[\w./-]*")

_MACHINE_FAULT = re.compile(
    r"No space left on device|Disk quota exceeded|File too large|SIGXFSZ|File size limit exceeded"
    r"|Input/output error|Stale file handle|Too many open files in system|unable to write file"
    r"|database or disk is full|No usable temporary directory|Temporary failure in name resolution"
    r"|uncorrectable (ECC|NVLink) error|busy or unavailable|GPU is lost|CUDA unknown error"
    r"|file write failed|workers are out of shared memory|EADDRINUSE"
    rf"|Driver/library version mismatch|{CANNOT_REPORT}"
)
# A disk with fewer bytes free is full. Many programs that fail to write do not say why.
_LEAST_ROOM = 1 << 18
_MISSING_MODULE = re.compile(r"No module named '?([\w.]+)")

ADD_A_TIMER = """\
For any other loop, add:

    from pacekeeper.timer import StepTimer

    timer = StepTimer()
    for batch in batches:
        ...
        timer.step(samples=len(batch))

PACEKEEPER_TIMER=off switches that timer off."""

NO_STEPS = f"""\
The command ended, and no training loop of torch took enough steps to time. {ADD_A_TIMER}
If the script does step an optimizer, it must run here: not under `python -I` or `-E`, in a \
container or in a job that the command only submits. In a job of your own, put \
`pacekeeper record --` before the training command."""

ONLY_SUBMITS = """\
The training would run later and elsewhere, where nothing times it. Either give the training \
command itself, and let Pacekeeper submit it:

    pacekeeper collect --on MACHINE -- srun python train.py

or keep your batch script, and put `record` inside it:

    pacekeeper record -- srun python train.py

See docs/slurm.md."""
_NOT_INSTALLED = (
    "The Python that ran lacks it. Activate your project's environment, or name its interpreter: "
    "in the command, or as `python` in pacekeeper.toml."
)
# What sbatch and LSF's bsub answer.
_SUBMITTED = re.compile(r"Submitted batch job \d+|Job <\d+> is submitted")


def failure_of(ended: Exit, timeout: float) -> Failure | None:
    """None if the command finished its timed steps or exited with 0."""
    output = ended.output
    if ended.timed_out:
        message = f"Still running after {timeout:.4g} s. If it needs longer, raise --timeout."
        return Failure("timeout", message, output)
    # A debugger finds its input closed and quits, and the script may then exit with 0.
    debugged = ended.status is not None and _DEBUGGER.search(output)
    if not ended.status and not debugged:
        return None
    errors = [line for line in _ERROR_LINE.findall(output) if "ChildFailedError" not in line]
    last = errors[-1] if errors else output.rpartition("\n")[2]
    if is_out_of_memory(last if errors else output):
        return Failure("out of memory", last, output)
    how = "Opened a debugger" if debugged else describe_status(ended.status or 0)
    return Failure("crash", f"{how}: {last}" if last else f"{how}.", output)


def explained(failure: Failure) -> Failure:
    """The failure with a more specific message, if the output shows the reason."""
    if re.search(r"No module named '\w+'\Z", failure.message):
        return Failure(failure.kind, f"{failure.message}\n{_NOT_INSTALLED}", failure.output)
    submitted = failure.kind == "no steps" and _SUBMITTED.search(failure.output)
    if not submitted:
        return failure
    message = f"The command only submits a job ({submitted[0]}), which may still be queued."
    return Failure(failure.kind, f"{message}\n{ONLY_SUBMITS}", failure.output)


def with_import_advice(failure: Failure, folder: Path) -> Failure:
    """If a module was not found although the checkout has it. The command ran in `folder`."""
    missing, root = _MISSING_MODULE.findall(failure.output), repository_root(folder)
    if not missing or not root or failure.kind != "crash":
        return failure
    name, file = missing[-1], missing[-1].replace(".", "/")
    for place in (root, root / "src", folder):
        if (place / f"{file}.py").is_file() or any((place / file).glob("**/*.py")):
            path = shlex.quote(os.path.relpath(place, folder))
            advice = (
                f"{name} is in the repository, but it is not installed, and Python looks only "
                f"beside the script. Put this before the command: PYTHONPATH={path}"
            )
            return Failure(failure.kind, f"{failure.message}\n{advice}", failure.output)
    return failure


def is_machine_fault(failure: Failure) -> bool:
    """Whether it says nothing about the commit, and so must not be stored as its failure."""
    last_lines = failure.output.splitlines()[-3:]
    return any(map(_MACHINE_FAULT.search, [failure.message, *last_lines]))


def full_disk(folder: Path) -> str:
    """A line for a failure's message if the disk of `folder` is full, and otherwise nothing."""
    room = os.statvfs(folder)
    is_full = room.f_blocks and room.f_bavail * room.f_frsize < _LEAST_ROOM
    if is_full or (room.f_files and not room.f_favail):
        return f"\nNo space left on device in {folder}."
    return ""


def not_stored(failure: Failure) -> Failure:
    """For a fault of the machine."""
    advice = (
        "This is a fault of the machine and not of the commit, so it is not stored, and the same "
        "command tries again. If the disk of checkouts is full, name another folder in TMPDIR."
    )
    return Failure(failure.kind, f"{failure.message}\n{advice}", failure.output)


def is_out_of_memory(text: str) -> bool:
    return bool(_OUT_OF_MEMORY.search(text))


def describe_status(status: int) -> str:
    number = -status if status < 0 else status - 128
    if number == signal.SIGKILL:
        return "Killed by SIGKILL, as happens when the host runs out of memory"
    if number in set(signal.Signals):
        return f"Ended by {signal.Signals(number).name}"
    return f"Exit status {status}"


def quoted_output(failure: Failure) -> list[str]:
    """The last lines of the script's output, each marked with a bar."""
    return [f"| {line}" for line in failure.output.splitlines()[-_SHOWN_OUTPUT_LINES:]]


def missing_file(failure: Failure) -> str | None:
    found = _MISSING_FILE.findall(failure.output)
    return "".join(found[-1]).strip() if found else None


def named_paths(failure: Failure) -> list[str]:
    return [path.rstrip(".") for path in _PATH.findall(failure.message)]


def likeness(failure: Failure) -> str:
    """A key that is equal for failures that differ only in their numbers."""
    return re.sub(r"0x[0-9a-f]+|\d+", "0", f"{failure.kind} {failure.message}")
