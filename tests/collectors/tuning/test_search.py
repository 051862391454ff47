"""The order of trials, for a recorded GPU run in fp32 and trials whose outcomes are given."""

from types import SimpleNamespace

from h200 import RUNS
from pacekeeper.collectors.tuning.search import tune
from pacekeeper.collectors.tuning.trials import Measured, Setting
from pacekeeper.recipes import Trial

SMALL_GAIN, LARGE_GAIN = ("unsure", (0.92, 0.8, 1.05)), ("faster", (0.4, 0.35, 0.45))


def searched(**outcomes):
    """The names of the trials, each with whether it could be dropped for a hidden gain."""
    made = []

    def switch_on(base, switches, seconds, promised):
        made.append((" + ".join(switches), promised > 0))
        trial = Trial(made[-1][0], *outcomes.get(switches[0], ("failed",)))
        setting = Setting((*base.setting.switches, *switches))
        return trial, Measured(setting, RUNS["ranker-base"]) if trial.outcome == "faster" else None

    trials = SimpleNamespace(
        threshold=0.02,
        store=lambda *_: None,
        profile=lambda setting, deadline: Measured(setting, RUNS["ranker-tf32"]),
        switch_on=switch_on,
        confirm=lambda *_: Trial("recipe", *LARGE_GAIN),
    )
    tune(trials, (), 300, exact=False, searches=True)
    return made


def test_compiling_comes_next_where_the_host_hides_the_gain_of_faster_kernels():
    first, second = searched(tf32=SMALL_GAIN, compile=LARGE_GAIN)[:2]
    assert first == ("tf32", True)
    assert second[0].startswith("compile + cuda-graphs + bf16")


def test_hidden_gain_is_followed_to_its_verdict_where_compiling_fails():
    made = searched(tf32=SMALL_GAIN)
    assert [may_drop for name, may_drop in made if name == "tf32"] == [True, False]


def test_kernels_that_gain_as_promised_are_tried_apart_from_compiling():
    assert [name for name, _ in searched(tf32=LARGE_GAIN)[:2]] == ["tf32", "bf16"]
