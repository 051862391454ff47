"""Made-up histories in a real store, read by the real commands in this process."""

import io
import json
import random
from contextlib import chdir, redirect_stderr, redirect_stdout
from datetime import UTC, datetime

from pacekeeper.app import cli
from pacekeeper.app.services.regressions import read_overview
from pacekeeper.marks import Settlement
from pacekeeper.run import Workload
from pacekeeper.series import Point, Series
from pacekeeper.storage.journal.files import Journal
from projects import made_up_commit, made_up_run, store_line

COMMITS = [made_up_commit(index) for index in range(60)]
SHAS = [commit.sha for commit in COMMITS]
HOUR = 3600


class History:
    """Each run comes `pause` seconds after the one before."""

    def __init__(self, store):
        self.store, self.now = store, 0
        self._dice = random.Random(0)
        store_line(store, COMMITS, [])

    def measure(self, indices, speed, control=None, pause=HOUR, noise=0.002, **fields):
        """`speed` is a throughput, or a function from a commit's index to one."""
        runs = []
        for index in indices:
            self.now += pause
            rate = (speed(index) if callable(speed) else speed) * self._dice.gauss(1, noise)
            values = {"throughput": rate, "step_time": 8 / rate}
            runs.append(made_up_run(COMMITS[index], values, later=self.now, **fields))
            if control:
                values = {"throughput": control * self._dice.gauss(1, noise)}
                standard = {**fields, "probe": "control", "kind": "standard"}
                runs.append(made_up_run(COMMITS[index], values, later=self.now + 5, **standard))
        Journal(self.store).add_runs(runs)

    def settle(self, base, head, verdict, ratio, culprit=None, **fields):
        interval = ratio - 0.005, ratio + 0.005
        sides = "train", {}, "box", SHAS[base], SHAS[head]
        Journal(self.store).add_settlement(
            Settlement(*sides, verdict, ratio, interval, culprit, datetime.now(UTC), **fields)
        )

    def findings(self, **options):
        findings = read_overview(self.store, self.store, **options).findings
        return [finding for finding in findings if finding.change.series.probe != "control"]

    def run(self, *arguments, status=0):
        """What the command wrote to stdout and to stderr."""
        out, err = io.StringIO(), io.StringIO()
        with chdir(self.store), redirect_stdout(out), redirect_stderr(err):
            assert cli.main([*arguments, "--store", "."]) == status, err.getvalue()
        return out.getvalue(), err.getvalue()

    def text(self):
        return self.run("changes")[0]

    def changes(self):
        rows = json.loads(self.run("changes", "--json")[0])
        return [row for row in rows if row["probe"] != "control"]


def short_series(values, metric="step_time", kind="project", samples=8, **params):
    points = [Point(f"c{n}", v, workload=Workload(samples=samples)) for n, v in enumerate(values)]
    return Series("train", kind, params, metric, "s", "box", points)
