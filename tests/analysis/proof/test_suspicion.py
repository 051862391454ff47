from pacekeeper.analysis.causes.explaining import Cause
from pacekeeper.analysis.causes.locating import Location, Source
from pacekeeper.analysis.proof.diff import SplitDiff
from pacekeeper.analysis.proof.hunks import ChangedFile, File

SLOW = "class Slow:\n    def update(self):\n        one_by_one()\n"
FAST = "class Fast:\n    def update(self):\n        all_at_once()\n"


def likeliest(location, **files):
    changed = [
        ChangedFile(*(File(f"{name}.py", 0o100644, text.encode()) for text in sides))
        for name, sides in files.items()
    ]
    cause = Cause("many small operators", "", 0.01, (), "", location)
    diff = SplitDiff(changed, lambda file: True, [cause])
    weights = diff.order.weights
    return diff.hunks[weights.index(max(weights))].new.decode().strip()


def test_edit_that_names_the_slow_code_comes_before_guessed_candidates():
    guesses = Source("other.py", 1, "embed = Patches"), Source("other.py", 2, "block = Relative")
    assert (
        likeliest(
            Location(Source("ema.py", 3, "one_by_one()"), measured=True, candidates=guesses),
            ema=(SLOW + FAST, SLOW),
            other=("embed = None\nblock = None\n", "embed = Patches\nblock = Relative\n"),
            train=("average = Fast()\n", "average = Slow()\n"),
        )
        == "average = Slow()"
    )


def test_suspicion_of_a_removed_class_goes_to_the_edit_that_used_it():
    assert (
        likeliest(
            Location(Source("ema.py", 4, "all_at_once()"), "removed", blamed=True),
            ema=(SLOW + FAST, SLOW),
            train=("rate = 1\naverage = Fast()\n", "rate = 2\naverage = other()\n"),
        )
        == "average = other()"
    )
