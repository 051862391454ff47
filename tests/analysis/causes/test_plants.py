"""The planted commits of benchmarks/causes.py, as an H200 measured them."""

import functools
import json
import sys
from pathlib import Path

import pytest

from pacekeeper.app.demo import recorded
from projects import Project

BENCHMARKS = str(Path(__file__).resolve().parents[3] / "benchmarks")
sys.path.insert(0, BENCHMARKS)
import causes  # noqa: E402

sys.path.remove(BENCHMARKS)

RUNS = causes.read_runs(causes.FIXTURES)
MEASURED = [plant for plant in causes.PLANTS if plant.branch in RUNS]
NO_SLOWER = {"convnet-deterministic", "segmenter-deterministic"}
# That model is bound by the host, and these add work for the GPU.
NO_SLOWER |= {"tagger-weights", "tagger-inner", "tagger-counter", "tagger-eager"}


@pytest.fixture(scope="module")
def explain(tmp_path_factory):
    work = tmp_path_factory.mktemp("plants")
    build = functools.cache(lambda model: causes.build(model, work / model))

    def explain(plant):
        build(plant.model)
        return causes.explain(plant, RUNS, work)

    return explain


@pytest.mark.parametrize("plant", MEASURED, ids=lambda plant: plant.branch)
def test_first_cause_is_the_planted_one_at_the_planted_line(explain, plant):
    report, right_kind, right_line = explain(plant)
    if plant.branch in NO_SLOWER:
        assert report.verdict == "unsure"
        return
    # Two launches that the host holds back may differ by as much as that plant's 20%.
    assert report.verdict == ("unsure" if plant.branch == "tagger-assert" else "slower")
    assert (right_kind, right_line) == (True, True), report.causes
    assert sum(part.seconds for part in report.parts) == pytest.approx(report.extra)
    step, *rows = [row for row in report.figures if row.unit == "s" and not row.overlaps]
    assert sum(row.after for row in rows) == pytest.approx(step.after, rel=0.02)
    assert report.causes[0].seconds > report.extra / 2
    # One plant is one edit, and the harmless commit's are not to be blamed beside it.
    assert len({cause.location.source for cause in report.causes}) == 1


def test_three_slowdowns_of_the_recorded_demo_are_three_causes(tmp_path):
    recorded.unpack(tmp_path)
    h100, h200 = json.loads(
        Project(tmp_path, init=False).run("diff", "031f938", "main", "--json", status=1).stdout
    )
    for report in (h100, h200):
        kinds = [cause["kind"] for cause in report["causes"]]
        assert kinds == ["garbage collection", "unfused attention", "activation checkpointing"]
        assert {cause["certainty"] for cause in report["causes"]} == {"measured"}
        explained = sum(cause["seconds"] for cause in report["causes"])
        assert 0.9 * report["extra"] < explained <= report["extra"]
