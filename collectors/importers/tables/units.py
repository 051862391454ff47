"""What a column's name says of its unit and its metric."""

import re

from pacekeeper.collectors.importers.quantities import unit_of
from pacekeeper.metrics import METRICS

_IN_BRACKETS = re.compile(r"(.*?)\s*[(\[\uff08](?:in )?([^()\[\]]+)[)\]\uff09]")
# A slash may also end a group, as in train/samples_per_second.
_RATE = re.compile(
    r"(?i)(?:(.*?)[_ ./])??(([^_ ./]+)(?:[_ ]per[_ ]|(/))"
    r"(?:m?s|secs?|seconds?|min|minute|h|hr|hour)(?:(?:[_ ]per[_ ]|/)(?:gpu|device|node|rank))?)"
)
# Unlike a loss or a reward, these are no part of a step: in ssim_ms, ms means multi-scale.
_SCORE = r"accuracy|recall|m_?ap|f1|auc|m?_?io_?u|dice|psnr|ssim|bleu|rouge|wer|ppl|perplexity"
# Scores, settings and counts, as in recall(B), mAP_s and GPU(s); and the time that is still left.
_NO_MEASURE = re.compile(
    rf"(^|_)({_SCORE}|loss(es)?|acc|precision|m?_?a[pr]|err|error|score|reward|return|kl|top_?\d|lr"
    r"|learning_rate|grad_norm|metrics|seed|eta|remaining)\d*(_|$)"
    r"|^(num_)?(gpu|node|worker|layer)s?$"
)
_TIME_LEFT = re.compile(r"(^|_)(eta|remaining)(_|$)")
# Words that show what a column holds, by its base unit.
_WORDS = {
    "s": re.compile(r"tim(e|ing)|latency|duration|elapsed|wall|clock|(^|_)(dt|sec|seconds)(_|$)"),
    "B": re.compile(r"mem|size|bytes|alloc|reserved|peak|rss|ram(_|$)|disk|usage|used|heap"),
    "rate": re.compile(r"throughput|speed|bandwidth|(?<!learning_)rate|per_s|[fst]ps"),
}
_SUFFIX = re.compile(r"(?i)(.+?)(?:[_ ,]+in)?[_ ,.]+([a-zµμ]+)|()([a-z]+)")
# As the end of a name, these more often mean something else: the least, a height, a batch.
_NOT_AS_SUFFIX = ("min", "h", "b", "ps", "bit", "bits", "flops", "gflops", "mflops")
# What follows these is what a time is for, as in time_per_sample_s.
_BEFORE_A_TIME = re.compile(r"(?i)(?<![a-z])(per|time|latency|duration)$")
_LONGEST_NAME = 300
_MOST_BILLIONS = 10_000
RATES = {"samples/s": "throughput", "tokens/s": "token_throughput"}


def plain(name: str) -> str:
    """ "Commit SHA" and "commitSha" are commit_sha."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")


def is_score_or_setting(name: str) -> bool:
    is_timed = names_kind_of(name, "s") or names_kind_of(name, "B")
    return bool(_NO_MEASURE.search(plain(name))) and not is_timed


def names_kind_of(name: str, unit: str) -> bool:
    """Whether the name is that of a time, a size or a rate, whichever the unit is."""
    words = _WORDS.get(unit_of(unit).base, _WORDS["rate"])
    return bool(words.search(plain(name))) and not _TIME_LEFT.search(plain(name))


def may_have(name: str, unit: str) -> bool:
    """A letter or two in a name or a cell often mean something else: boxes, small, billions."""
    if _TIME_LEFT.search(plain(name)):
        return False
    if unit.lower() not in ("b", "s", "h", "min", "mb", "us") or names_kind_of(name, unit):
        return True
    return unit.lower() != "b" and not _NO_MEASURE.search(plain(name))


def may_be_billions(name: str, unit: str, largest: float) -> bool:
    """A size of 7 B is a model's number of parameters, unless the name says more than "size"."""
    is_memory = names_kind_of(plain(name).replace("size", ""), "B")
    return unit.lower() == "b" and largest < _MOST_BILLIONS and not is_memory


def split_unit(name: str) -> tuple[str, str | None]:
    """ "latency (ms)", "latency_ms" and "images_per_sec" say their unit. Returns the rest too."""
    stem, unit = _split_unit(name)
    if unit and len(unit) < 3 and re.search(rf"(^|_)({_SCORE})\d*$", plain(stem)):
        return name, None
    return (stem, unit) if unit and may_have(stem, unit) else (name, None)


def _split_unit(name: str) -> tuple[str, str | None]:
    if len(name) > _LONGEST_NAME:
        return name, None
    if (found := _IN_BRACKETS.fullmatch(name)) and (unit_of(found[2]).better or found[2] == "%"):
        return found[1], found[2]
    if (found := _RATE.fullmatch(name)) and unit_of(found[2]).base.split("/")[1:2] == ["s"]:
        # In time/s or train/seconds, nothing is counted.
        is_rate = not found[4] or _is_counted(found[3])
        # rewards/min and num_tokens/min are minimums, and weights/h is a layer.
        if found[2].lower().endswith(("/min", "/h")) and not names_kind_of(found[1] or "", "it/s"):
            is_rate = _is_work(found[3]) and not name[: found.start(2)].endswith("_")
        return (found[1] or "", found[2]) if is_rate else (name, None)
    if found := _SUFFIX.fullmatch(name):
        stem, unit = found[1] or "", found[2] or found[4]
        # In a name, mb_s is a rate; and the case of Mb or Gbps tells nothing.
        if unit.lower() in ("s", "sec") and (rate := _SUFFIX.fullmatch(stem.replace("/", "_"))):
            top = rate[2] or rate[4]
            if _BEFORE_A_TIME.search(rate[1] or ""):
                return stem, unit
            if unit_of(f"{top}/s").base in ("B/s", *RATES):
                return rate[1] or "", f"{top}/s"
            # steps_s and requests_sec may be a rate, or the time that they took.
            if top.lower() == "per" or _is_counted(top):
                return name, None
        is_unit = unit.lower() not in _NOT_AS_SUFFIX and not unit.lower().endswith("bps")
        is_unit |= unit == "h" and names_kind_of(stem, unit)
        if is_unit and unit_of(unit).better and (stem or len(unit) > 1):
            return stem, unit
    return name, None


def _is_counted(word: str) -> bool:
    """Whether the word names something countable, as in requests per second."""
    return _is_work(word) or bool(re.fullmatch(r"(?i).+[^s]s", word))


def _is_work(word: str) -> bool:
    is_known = unit_of(f"{word}/s").base in ("B/s", "FLOP/s", "it/s", "ops/s", "steps/s", *RATES)
    return is_known or word.lower() in ("req", "requests")


def metric_named(name: str, unit: str) -> str:
    """A built-in metric's name, where the name and the unit match one."""
    stem, spelt = split_unit(name)
    base = unit_of(unit).base
    bare = plain(stem).removeprefix("training").removeprefix("train").lstrip("_")
    if bare in ("", "value") and base in RATES:
        return RATES[base]
    if bare in ("", "value") and base == "s":
        return "time"
    if bare in METRICS and (METRICS[bare].unit == base or base in RATES):
        return bare
    # A rate keeps the unit in its name. A time drops it, since it is converted to seconds.
    is_rate = spelt and "s" in base.split("/")[1:] and not _IN_BRACKETS.fullmatch(name)
    return name.lower() if is_rate or not stem else stem.lower()
