"""Commands and shell scripts that set PYTHONPATH keep the agent on it."""

import os
import subprocess
import sys

import pytest

from pacekeeper.collectors.launch.python_path import BOOT, keeping_agent
from projects import timed_loop

PYTHON = sys.executable
SHOW = "printenv PYTHONPATH"
# The explicit timer reports without the agent too, so the sample count tells whether that got in.
TRAIN = timed_loop(
    "lab.SIZE * ('pacekeeper.collectors.agent' in sys.modules)", "import lab", steps=400
)
FILES = {
    "lab/__init__.py": "SIZE = 7\n",
    "scripts/train.py": TRAIN,
    "run.sh": f'cd "$(dirname "$0")"\nPYTHONPATH=. {PYTHON} scripts/train.py\n',
}


@pytest.fixture(params=["boot", "a boot"])
def run(tmp_path, request):
    (boot := tmp_path / request.param).mkdir()
    (folder := tmp_path / "my project").mkdir()

    def run(command, files):
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
        env = {**os.environ, "PYTHONPATH": str(boot), BOOT: str(boot)}
        text = keeping_agent(command, folder, boot)
        output = subprocess.check_output(["sh", "-c", text], cwd=folder, env=env, text=True)
        return output.strip().replace(str(boot), "AGENT").replace(str(folder), "ROOT")

    return run


@pytest.mark.parametrize(
    ("command", "files", "shown"),
    [
        (f"PYTHONPATH=. {SHOW}", {}, "AGENT:."),
        (f"env A=1 PYTHONPATH='a b' {SHOW}", {}, "AGENT:a b"),
        (f"bash -c 'export PYTHONPATH=src; {SHOW}'", {}, "AGENT:src"),
        (f"PYTHONPATH= {SHOW}", {}, "AGENT"),
        (f"unset PYTHONPATH; {SHOW}", {}, "AGENT"),
        ("MY_PYTHONPATH=a printenv MY_PYTHONPATH; echo PYTHONPATH=b", {}, "a\nPYTHONPATH=b"),
        ("sh r.sh 'a b'", {"r.sh": f'PYTHONPATH="$1:$0" {SHOW}'}, "AGENT:a b:ROOT/r.sh"),
        ("./go", {"go": f"#!/bin/bash -e\nPYTHONPATH=$LINENO {SHOW}\nfalse\necho on"}, None),
        ("cd s && bash -u r.sh", {"s/r.sh": f"\nPYTHONPATH=$LINENO {SHOW}"}, "AGENT:2"),
        (
            "bash s/r.sh",
            {
                "s/r.sh": f'source "$(dirname "$0")/env.sh"\n{SHOW}',
                "s/env.sh": 'export PYTHONPATH="$(dirname "${BASH_SOURCE[0]}")"',
            },
            "AGENT:ROOT/s",
        ),
        (f". ./env.sh && {SHOW}", {"env.sh": "export PYTHONPATH=a"}, "AGENT:a"),
        ("cat r.sh", {"r.sh": "PYTHONPATH=a"}, "PYTHONPATH=a"),
        ("sh r.sh", {"r.sh": '[ "$1" ] || sh r.sh again\necho $0'}, "r.sh\nr.sh"),
    ],
)
def test_assignments_keep_the_agent_and_scripts_behave_as_before(run, command, files, shown):
    if shown is None:
        with pytest.raises(subprocess.CalledProcessError) as stopped:
            run(command, files)
        assert stopped.value.output.endswith("boot:2\n")
    else:
        assert run(command, files) == shown


@pytest.mark.parametrize("command", ["PYTHONPATH=. python3 scripts/train.py", "sh run.sh"])
def test_collect_and_record_time_a_command_that_sets_it(project, command):
    project.commit(FILES)
    project.collect("--no-profile", command=command)
    project.run("record", "--", *command.split(), PYTHONDONTWRITEBYTECODE="1")
    assert [run.measurement.workload.samples for run in project.runs()] == [7, 7]
    assert {run.command for run in project.runs()} == {command}
    assert not project.git("status", "--porcelain")


def test_compare_times_a_script_that_sets_it(project):
    project.commit(FILES | {"scripts/train.py": TRAIN.replace("400", "10**9")})
    project.commit({"lab/__init__.py": "SIZE = 70\n"})
    done = project.run("compare", "HEAD~", "HEAD", "--", "bash", "run.sh", PACEKEEPER_PROFILE="off")
    assert {run.measurement.workload.samples for run in project.runs()} == {7, 70}
    assert "faster" in done.stdout


def test_package_that_is_not_installed_gets_a_hint(project):
    project.commit(FILES)
    done = project.collect(command="python train.py", cwd="scripts", status=2)
    assert "before the command: PYTHONPATH=..\n" in done.stdout + done.stderr


def test_missing_part_of_a_package_that_was_found_gets_no_hint(project):
    project.commit({"lab/__init__.py": "", "train.py": "import lab.data\n"})
    done = project.collect(command="python train.py", status=2)
    assert "No module named 'lab.data'" in done.stdout + done.stderr
    assert "PYTHONPATH" not in done.stdout + done.stderr
