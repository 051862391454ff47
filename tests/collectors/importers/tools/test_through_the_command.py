"""Every tool's files, from `pacekeeper import` to the store."""

import json
import shutil

import pytest

import tool_files as files
from pacekeeper.app.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, *words):
        status = main([command, "--store", str(tmp_path / "store"), *words])
        output = capsys.readouterr()
        assert status == 0, output
        return output.out

    return run


def test_a_folder_of_every_kind_comes_in_once(tmp_path, run):
    folder = shutil.copytree(files.RECORDED, tmp_path / "results")
    contents = [files.NVBANDWIDTH, files.bandwidth_test(), files.nccl()]
    contents += [json.dumps(files.trace(rank=rank)) for rank in (0, 1)]
    contents += [files.data_js(("suite", "a", "go", files.bench("sort", 40, "ns/op")))]
    contents += [json.dumps([files.bench("load", 2, "ms")])]
    for number, content in enumerate(contents):
        (folder / str(number)).write_text(content)
    query = "SELECT probe, count(*) AS runs FROM runs WHERE probe NOT LIKE 'toy.%' GROUP BY probe"
    expected = dict.fromkeys(("nvbandwidth", "allreduce", "trace", "suite", "benchmarks"), 1)
    expected |= {"memcpy": 2, "pytest-benchmark": 1, "google-benchmark": 1}
    for _ in range(2):
        run("import", str(folder))
        rows = json.loads(run("sql", "--json", query))
        assert {row["probe"]: row["runs"] for row in rows} == expected
    (row,) = json.loads(run("sql", "--json", "SELECT profile->>'gpu_busy' AS busy FROM profiles"))
    assert float(row["busy"]) == pytest.approx(400e-6)


@pytest.mark.parametrize(
    ("rest", "probes"),
    [
        ("iter 5: loss 4.4, time 982.31ms\n", ["allreduce", "nanogpt"]),
        ("Downloading: 100%|#| 4/4 [00:02<00:00,  2.00it/s]\n", ["allreduce"]),
    ],
)
def test_a_jobs_log_gives_both_its_check_of_the_links_and_its_training(desk, rest, probes):
    assert "from 1 file." in desk.take(files.nccl() + rest, name="slurm-1.out")
    assert desk.ask("SELECT list(probe ORDER BY probe) FROM runs") == [(probes,)]


def test_a_traces_small_copies_raise_no_alarm(desk):
    for number, (step, slowdown) in enumerate(((3000, 1), (2000, 2))):
        trace = files.trace((step,) * 3, start=1.7e15 + number * 3600e6)
        for event in trace["traceEvents"]:
            event["dur"] *= slowdown if event["name"].startswith("Memcpy") else 1
        desk.write(f"traces/{number}.json", json.dumps(trace))
    desk.run("import", "traces")
    assert len(desk.ask("SELECT DISTINCT value FROM results WHERE metric = 'bandwidth'")) == 2
    assert [change["metric"] for change in desk.changes()] == ["step_time"]
