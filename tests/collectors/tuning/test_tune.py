"""`pacekeeper tune`, on real repositories and processes."""

import json
import textwrap
from dataclasses import replace

import pytest

from pacekeeper.app.render.tuning_report import as_markdown, as_text
from pacekeeper.app.services.tune import past_recipes, past_tuning
from pacekeeper.config import load
from pacekeeper.recipes import Trial
from scripts import numbered_launch, paced

TRAIN = ("--", "python", "train.py", "--batch={batch}")
BATCH = "batch = int(sys.argv[1].partition('=')[2])"
# The profile sees it wait for data, while the timer reads a clock that the script moves on.
# It makes no optimizer, which would take seconds to import.
STARVED = """\
import time, torch
from pacekeeper import timer

class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 10**5

    def __getitem__(self, i):
        time.sleep(0.005)
        return torch.full((8,), i / 10)

loader = torch.utils.data.DataLoader(Rows(), 4)
model, now = torch.nn.Linear(8, 1), 0.0
timer._HostClock.mark = staticmethod(lambda: now)
for rows in loader:
    now += 0.01 if loader.num_workers else 0.025
    model(rows).mean().backward()
    with torch.no_grad():
        model.weight -= 1e-3 * model.weight.grad
    model.zero_grad()
"""


def tune(project, *arguments):
    found = json.loads(project.run("tune", "--json", *arguments).stdout)
    return found, {trial["name"]: trial for trial in found["trials"]}


def stored(project):
    return past_tuning(project.store, next(past_recipes(project.store)).id, load(project.root))


def test_starved_script_gets_workers_with_their_line_and_a_confirmed_gain(project):
    # The confirmation's ten launches do without torch, and only look at what is switched on.
    tried = str(project.store / "journal" / "comparisons")
    quick = paced("0.01 if 'workers=' in os.environ['PACEKEEPER_SWITCHES'] else 0.025", "4")
    start = f"import os; os.path.exists({tried!r}) and __import__('quick')\n"
    project.commit({"train.py": start + STARVED, "quick.py": quick})
    options = "--exact", "--steps", 12, "--threshold", 20
    found, trials = tune(project, *options, "--", "python", "train.py")
    assert (found["bound"], found["findings"][0]["kind"]) == ("data", "data loading")
    (name,) = found["recipe"]
    assert name.startswith("workers=")
    assert trials[name]["edits"][0]["lines"][0]["line"] == 13
    assert "The first losses are equal." in trials[name]["notes"]
    assert found["ratio"] == found["confirmation"]["ratio"] == pytest.approx(0.4)
    assert all(edit["exact"] for trial in trials.values() for edit in trial["edits"])
    assert not any(run.in_series for run in project.runs())
    assert project.git("status", "--porcelain") == ""
    assert "train.py:13  loader = " in as_text(stored(project))
    assert "`train.py:13` `loader = " in as_markdown(stored(project))


def test_fastest_value_is_kept_and_failures_do_not_end_the_search(project):
    body = """
        if batch == 128:
            raise MemoryError("no room")
        assert batch != 256, "a *bad* batch"
    """
    script = paced("0.02 + 0.001 * batch", "batch", BATCH, body)
    project.commit({"train.py": script, "pacekeeper.toml": "machines.box.price_per_hour = 2"})
    values = "batch=8,128,256,16,64,2"
    found, trials = tune(project, "--vary", values, "--machine", "box", *TRAIN)
    assert (found["values"], found["recipe"]) == ({"batch": "64"}, ["batch=64"])
    assert found["ratio"] == pytest.approx((0.084 / 64) / (0.028 / 8))
    assert found["saved"] == {
        "hours": pytest.approx(625),
        "gpu_hours": pytest.approx(625) if stored(project).run.machine.gpu else None,
        "money": pytest.approx(1250),
    }
    assert [t["outcome"] for t in found["trials"][:4]] == ["failed", "failed", "faster", "faster"]
    assert "out of memory" in trials["batch=128"]["notes"][0]
    assert "Dropped after 1 pair" in trials["batch=2"]["notes"][-1]
    assert "A larger batch changes the training" in trials["batch=64"]["notes"][-1]
    assert "Samples/s 286 → 762" in as_text(stored(project))
    assert "█" * 16 + " 762" in as_text(stored(project))
    assert r"a \*bad\* batch" in as_markdown(stored(project))
    project.run("rename", "--machine", "box", "crate")
    assert stored(project).recipe.machine == "crate"
    project.run("forget", found["run_id"])
    assert list(past_recipes(project.store)) == []


def test_gain_that_fresh_launches_do_not_confirm_is_not_promised(project):
    comparisons = project.store / "journal" / "comparisons"
    before = f"{BATCH}\nlucky = batch == 2 and not os.path.exists({str(comparisons)!r})"
    project.commit({"train.py": paced("0.01 if lucky else 0.02", before=before)})
    found, trials = tune(project, "--vary", "batch=1,2", *TRAIN)
    assert (trials["batch=2"]["outcome"], trials["batch=2"]["kept"]) == ("faster", False)
    assert (found["ratio"], found["values"], found["saved"]) == (1, {"batch": "1"}, None)
    tuning = stored(project)
    assert "did not confirm" in as_text(tuning)
    assert "To try it: Run the command with 2 for {batch}." in as_text(tuning)
    unsure = Trial("malloc", "unsure", (0.7, 0.2, 2.0)), Trial("tf32", "unsure", (0.98, 0.9, 1.1))
    recipe = replace(tuning.recipe, trials=unsure, confirmation=None)
    assert "May be faster: malloc. A larger --budget" in as_text(replace(tuning, recipe=recipe))


def test_confirmation_goes_on_after_its_verdict_until_the_gain_is_known_within_a_tenth(project):
    before = f"{BATCH}\n{textwrap.dedent(numbered_launch(project.root.parent))}"
    project.commit({"train.py": paced("0.04 / batch * (1 + 0.04 * (launch % 3))", before=before)})
    found, _ = tune(project, "--vary", "batch=1,4", *TRAIN)
    assert found["ratio"] == pytest.approx(0.25, rel=0.05)
    assert found["interval"][1] <= 1.1 * found["ratio"]


def test_fault_of_the_machine_ends_the_search_with_the_trials_so_far(project):
    full = "batch == 32 and open('/dev/full', 'wb', 0).write(b'x')"
    project.commit({"train.py": paced("0.02", "batch", f"{BATCH}\n{full}")})
    said = project.run("tune", "--vary", "batch=8,16,32", *TRAIN, status=2).stdout
    assert "No recipe: the search ended early" in said and "No space left" in said
    assert "batch=16: 2.0× faster" in said and not stored(project).recipe.steps


def test_secret_values_are_not_stored_and_a_purge_deletes_the_recipe(project):
    project.commit({"train.py": paced("0.02 if 'one' in sys.argv[2] else 0.01")})
    command = "--", "python", "train.py", "--api-key", "{k}"
    found, _ = tune(project, "--vary", "k=sesame-one,sesame-two", *command)
    assert found["values"] == {"k": "sesame-two"}
    assert "sesame" not in repr(stored(project))
    project.run("forget", "--purge", found["run_id"])
    assert not list(project.store.glob("journal/recipes/*"))


def test_trial_that_hangs_is_reported_and_the_next_is_made(project):
    script = paced("0.02 / batch", before=BATCH, body="time.sleep(600 * (batch == 3))")
    project.commit({"train.py": script})
    found, _ = tune(project, "--vary", "batch=1,3,2", "--budget", 20, *TRAIN)
    assert found["trials"][0]["outcome"] == "no result"
    assert len(found["trials"]) + len(found["untried"]) == 2


def test_budget_without_room_for_a_trial_names_one_that_has_room(project):
    slow_start = f"{BATCH}\ntime.sleep(3)"
    project.commit({"train.py": paced("0.02 / batch", before=slow_start)})
    found, _ = tune(project, "--vary", "batch=1,2", "--budget", 15, *TRAIN)
    assert found["untried"] == ["batch=2"]
    needed = stored(project).recipe.needed_budget
    assert needed >= 30
    assert f"batch=2. Raise --budget to {needed} or more." in as_text(stored(project))


def test_no_trials_launches_the_working_tree_once(project):
    project.commit({"train.py": "raise SystemExit(1)"})
    project.write({"train.py": paced(before=BATCH)})
    said = project.run("tune", "--no-trials", "--vary", "batch=4,8", *TRAIN).stdout
    assert said.startswith("train at the working tree with batch=4, on ")
    assert "--batch=4" in project.only_run().command
    assert "failed at" in project.run("tune", "HEAD", *TRAIN, status=2).stderr


@pytest.mark.parametrize(("options", "steps"), [([], 10), (["--steps", 30], 30)])
def test_long_uneven_steps_do_not_spend_the_budget_on_the_first_launch(project, options, steps):
    project.commit({"train.py": paced("1 + step % 2")})
    project.run("tune", "--no-trials", *options, "--", "python", "train.py")
    assert project.only_run().measurement.steps.phase.count("timed") == steps


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--vary", "batch=8"], "two or more values"),
        (["--vary", "size=8,16"], "The command has no {size}"),
        (["--vary", "batch=8,$(id)"], "has the value '$(id)'"),
        (["--vary", "scratch=a,b"], "Pacekeeper's own"),
        (["--vary", "batch=1,2", "--vary", "batch=3,4"], "names batch twice"),
    ],
)
def test_bad_values_are_refused_before_any_launch(project, arguments, said):
    project.commit({"train.py": paced()})
    assert said in project.run("tune", *arguments, *TRAIN, status=2).stderr
    assert not project.store.exists()
