import os

import pytest

from pacekeeper.app.cli import main
from pacekeeper.app.demo import history, recorded
from pacekeeper.app.services.tune import past_recipes, past_tuning
from pacekeeper.config import load
from pacekeeper.errors import PacekeeperError
from projects import Project


def test_every_commit_changes_the_script_and_the_last_one_trains(tmp_path):
    history.build(tmp_path)
    demo = Project(tmp_path, init=False)
    subjects = demo.git("log", "--reverse", "--format=%s", "--", "train.py").splitlines()
    assert subjects == [edit.subject for edit in history.EDITS]
    demo.collect("--device", "cpu", command=None, steps=2)
    assert demo.only_run().measurement.workload.input_shape == (1, 320)


def test_recording_is_readable_and_its_folder_is_used_again(tmp_path):
    store = recorded.unpack(tmp_path)
    runs = Project(tmp_path, init=False).runs()
    assert {run.machine.gpu for run in runs} == {"NVIDIA H200", "NVIDIA H100 80GB HBM3"}
    assert recorded.unpack(tmp_path) == store


def test_recording_has_a_confirmed_recipe_with_its_diagnosis(tmp_path):
    store = recorded.unpack(tmp_path)
    tuning = past_tuning(store, next(past_recipes(store)).id, load(tmp_path))
    assert (tuning.recipe.confirmed.outcome, tuning.diagnosis.bound) == ("faster", "data")
    assert not any(run.remote for run in Project(tmp_path, init=False).runs())


def test_threshold_does_not_resize_the_recorded_slowdowns(tmp_path):
    recorded.unpack(tmp_path)
    demo = Project(tmp_path, init=False)
    usual, large = demo.json("changes"), demo.json("changes", "--threshold", 50)
    assert [round(change["time_ratio_left"], 1) for change in large[:4]] == [3.6, 3.2, 2.7, 1.7]
    assert [change for change in usual if change in large] == large != usual


@pytest.mark.parametrize("fill", [history.build, recorded.unpack])
def test_folder_with_other_things_in_it_is_left_alone(tmp_path, fill):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(PacekeeperError, match="not empty"):
        fill(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_demo_measures_its_history_with_profiling_on(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(history, "EDITS", history.EDITS[:1])
    monkeypatch.delenv("PACEKEEPER_PROFILE")
    # The demo changes both, and they are to be restored.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.environ["PATH"])
    assert main(["demo", "--folder", "demo", "--device", "cpu", "--no-dashboard"]) == 0
    training, memcpy = Project(tmp_path / "demo", init=False).runs()
    assert (training.kind, memcpy.probe) == ("project", "memcpy")
    assert training.measurement.profile
    assert "slowdowns planted" in capsys.readouterr().out
