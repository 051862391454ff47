import dataclasses
import gzip
import multiprocessing
import shutil
from pathlib import Path

import pytest

from pacekeeper.app.services.regressions import read_overview
from pacekeeper.errors import PacekeeperError
from pacekeeper.profile import Line, Profile
from pacekeeper.storage.database import connection as database_module
from pacekeeper.storage.database.connection import Database
from pacekeeper.storage.journal.files import Journal
from pacekeeper.storage.queries.general import user_query
from pacekeeper.storage.queries.series import series_along
from projects import NASTY_SUBJECT, made_up_commit, made_up_run

COMMIT = made_up_commit(1, NASTY_SUBJECT)


def add(store, value=1.0, **fields):
    run = made_up_run(COMMIT, {"step_time": value}, **fields)
    Journal(store).add_run(run)
    return run


def ask(store, query="SELECT count(*) FROM results"):
    with Database(store).reading() as connection:
        return user_query(connection, query)[1]


def test_run_comes_back_as_it_was_written(tmp_path):
    run = add(tmp_path, params={"bytes": 4096, "memory": "pinned"})
    assert Journal(tmp_path).runs_at(COMMIT.sha) == [run]
    columns = "run_id, commit_sha, machine, probe, params->>'memory', metric, unit, value, samples"
    assert ask(tmp_path, f"SELECT {columns} FROM results") == [
        (run.id, COMMIT.sha, "box", "train", "pinned", "step_time", "s", 1.0, [1.0])
    ]
    assert ask(tmp_path, "SELECT subject FROM runs") == [(NASTY_SUBJECT,)]


def test_point_is_the_median_of_the_latest_commands_runs(tmp_path):
    add(tmp_path, 50.0, definition="earlier")
    for value in (1.0, 2.0, 9.0):
        add(tmp_path, value, later=1)
    add(tmp_path, 70.0, later=2, in_series=False)
    with Database(tmp_path).reading() as connection:
        (series,) = series_along(connection, [COMMIT.sha])
    assert [(point.value, point.runs) for point in series.points] == [(2.0, 3)]


def test_mean_step_times_have_their_own_medians_and_share_the_other_columns(tmp_path):
    for samples in ((1.0, 1.0, 28.0), (2.0, 2.0, 2.0), (3.0, 3.0, 9.0)):
        run = made_up_run(COMMIT, {"step_time": samples[0]})
        results = (dataclasses.replace(run.measurement.results[0], samples=samples),)
        found = dataclasses.replace(run.measurement, results=results)
        Journal(tmp_path).add_run(dataclasses.replace(run, measurement=found))
    with Database(tmp_path).reading() as connection:
        (series,) = series_along(connection, [COMMIT.sha])
    assert (series.points[0].value, series.judged.points[0].value) == (2.0, 5.0)
    assert series.means.launches.run_ids is series.columns.launches.run_ids


def test_one_experiment_does_not_displace_the_command_of_the_series(tmp_path):
    add(tmp_path, 1.0)
    Journal(tmp_path).add_run(made_up_run(made_up_commit(2), {"step_time": 1.0}))
    add(tmp_path, 50.0, definition="experiment", later=1)
    with Database(tmp_path).reading() as connection:
        (series,) = series_along(connection, [COMMIT.sha])
    assert series.points[0].value == 1.0


def test_database_catches_up_and_is_rebuilt_when_lost_or_damaged(tmp_path):
    add(tmp_path)
    assert ask(tmp_path) == [(1,)]
    add(tmp_path)
    assert ask(tmp_path) == [(2,)]
    Database(tmp_path).path.write_bytes(b"rubbish" * 5000)
    assert ask(tmp_path) == [(2,)]
    next(tmp_path.rglob("*.gz")).unlink()
    assert ask(tmp_path) == [(1,)]


def test_merging_stores_is_a_union_of_files(tmp_path):
    add(tmp_path / "a"), add(tmp_path / "b")
    shutil.copytree(tmp_path / "a/journal", tmp_path / "b/journal", dirs_exist_ok=True)
    file = next((tmp_path / "b").rglob("*.gz"))
    shutil.copy(file, file.with_name("a copy.json.gz"))
    assert ask(tmp_path / "b") == [(2,)]


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [
        (lambda data: data[:-9], "Restore it"),
        (lambda _: b"", "Restore it"),
        (lambda _: gzip.compress(b'{"format": 1, "runs": [{"id": 3}]}'), "Restore it"),
        (lambda _: gzip.compress(b'{"format": 99}'), "Upgrade Pacekeeper"),
    ],
)
def test_unreadable_file_is_named_and_the_rest_stay_usable(tmp_path, spoil, advice):
    add(tmp_path), add(tmp_path)
    file = next(tmp_path.rglob("*.gz"))
    file.write_bytes(spoil(file.read_bytes()))
    database = Database(tmp_path)
    for _ in range(2):
        with database.reading() as connection:
            assert connection.execute("SELECT count(*) FROM runs").fetchone() == (1,)
        (problem,) = database.problems
        assert file.name in problem and advice in problem


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM runs",
        "SELECT 1; DROP VIEW results",
        "COPY runs TO '{folder}/out.csv'",
        "EXPLAIN ANALYZE COPY runs TO '{folder}/out.csv'",
        "FROM read_text('{folder}/.gitignore')",
        "SELECT nothing FROM results",
    ],
)
def test_sql_can_neither_write_nor_reach_files(tmp_path, query):
    add(tmp_path)
    with pytest.raises(PacekeeperError):
        ask(tmp_path, query.format(folder=tmp_path))
    assert ask(tmp_path) == [(1,)] and not (tmp_path / "out.csv").exists()


def test_collectors_never_wait_for_a_reader_and_readers_wait_for_a_bounded_time(tmp_path):
    add(tmp_path)
    with Database(tmp_path).reading():
        add(tmp_path)
        with pytest.raises(PacekeeperError, match="busy"), Database(tmp_path, wait=0.1).reading():
            pass
    assert ask(tmp_path) == [(2,)]


def test_writers_and_readers_at_the_same_time_lose_nothing(tmp_path):
    Journal(tmp_path).create()
    with multiprocessing.get_context("spawn").Pool(4) as pool:
        runs = [made_up_run(COMMIT, {"step_time": 1.0, "throughput": 8.0}) for _ in range(120)]
        writing = pool.map_async(Journal(tmp_path).add_run, runs, chunksize=1)
        while not writing.ready():
            assert ask(tmp_path)[0][0] % 2 == 0, "half a run was seen"
        writing.get()
    assert ask(tmp_path) == [(240,)]


def test_database_of_a_store_on_a_network_lives_on_local_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(database_module, "_on_network", lambda path: path == tmp_path)
    add(tmp_path)
    assert ask(tmp_path) == [(1,)]
    assert not list(tmp_path.glob("*.duckdb"))


def test_store_of_format_1_opens_whole(tmp_path):
    """Real runs of the demo on an H200. These files are never rewritten."""
    shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "journal")
    overview = read_overview(tmp_path, tmp_path)
    assert not overview.problems
    assert sorted((f.change.series.metric, f.commit.sha[:7]) for f in overview.findings) == [
        *(("peak_memory", sha) for sha in ("ade9764", "f07a833")),
        *(("throughput", sha) for sha in ("ade9764", "e130996", "f07a833")),
    ]
    counts = "SELECT probe, count(DISTINCT run_id), count(*) FROM results GROUP BY 1 ORDER BY 1"
    assert ask(tmp_path, counts) == [("memcpy", 4, 120), ("train", 16, 96)]
    assert ask(tmp_path, "SELECT count(*) FROM steps WHERE phase = 'timed'") == [(320,)]
    assert ask(tmp_path, "SELECT DISTINCT software->>'torch' FROM runs") == [("2.11.0+cu130",)]


def test_folder_with_other_things_in_it_is_not_hidden_from_git(tmp_path):
    (tmp_path / "notes.txt").touch()
    add(tmp_path)
    assert not (tmp_path / ".gitignore").exists()


def test_profile_can_be_queried_as_json(tmp_path):
    run = made_up_run(COMMIT, {"step_time": 1.0})
    profile = Profile(lines=(Line("train.py", 88),))
    found = dataclasses.replace(run.measurement, profile=profile)
    Journal(tmp_path).add_run(dataclasses.replace(run, measurement=found))
    add(tmp_path)
    query = "SELECT run_id, profile->>'$.lines[0].file' FROM profiles"
    assert ask(tmp_path, query) == [(run.id, "train.py")]
