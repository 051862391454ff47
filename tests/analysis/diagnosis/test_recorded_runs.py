"""Diagnoses of runs that an H200 measured. Each plant slows a base run, and is diagnosed alone."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from h200 import RUNS
from pacekeeper.analysis.diagnosis.diagnosing import diagnose
from pacekeeper.analysis.runs.step_times import mean_step
from pacekeeper.app.render.diagnosis import diagnosis_text, one_line
from pacekeeper.profile import Line, Stall
from pacekeeper.run import Failure

# The bound, the first finding, and a part of its line.
PLANTS = {
    "convnet-no-workers": ("data", "data loading", "in loader"),
    "tagger-tokenize": ("data", "data loading", "enumerate(loader"),
    "ranker-pageable": ("copies", "pageable copies", ".to(DEVICE"),
    "segmenter-floats": ("compute", "slow copies", ".to(DEVICE"),
    "gpt-gradient-norms": ("compute", "synchronization", ".item()"),
    "ranker-print": ("launches", "synchronization", "print("),
    "ranker-tf32": ("compute", "no tf32", "model(features)"),
    "segmenter-tf32": ("compute", "no tf32", "self.coarse"),
    "gpt-autocast": ("compute", "no mixed precision", "scaled_dot_product_attention"),
    "gpt-vocabulary": ("compute", "tensor core shapes", "self.head(x)"),
    "gpt-attention": ("compute", "unfused attention", "softmax"),
    "ranker-optimizer": ("compute", "unfused optimizer", "optimizer.step()"),
    "ranker-on-the-cpu": ("copies", "cpu work", ".cpu()"),
    "segmenter-confusion": ("host", "cpu work", "np.unique"),
    "ranker-python-loop": ("host", "cpu work", "user"),
    "segmenter-upload": ("host", "cpu work", "time.sleep"),
    "ranker-collect": ("host", "garbage collection", "gc.collect()"),
    "gpt-empty-cache": ("host", "allocator", "empty_cache()"),
    "compiled-graph-break": ("compute", "graph break", "log.debug"),
    "compiled-recompile": ("compute", "recompilation", ""),
    "convnet-anomaly": ("launches", "slow setting", ""),
    "segmenter-no-cudnn": ("launches", "slow setting", ""),
}
WELL_TUNED = ["gpt-base", "gpt-wider", "convnet-base", "convnet-bigger-kernel", "ranker-base"]
WELL_TUNED += ["segmenter-base", "segmenter-wider"]


def changed(name, part="profile", **fields):
    found = RUNS[name].measurement
    parts = {part: replace(getattr(found, part), **fields)}
    return replace(RUNS[name], measurement=replace(found, **parts))


def kinds(run):
    return [finding.kind for finding in diagnose(run).findings]


@pytest.mark.parametrize("name", PLANTS)
def test_first_finding_is_the_planted_one_and_allows_for_the_time_that_it_cost(name):
    bound, kind, text = PLANTS[name]
    diagnosis = diagnose(RUNS[name])
    first = diagnosis.findings[0]
    assert (diagnosis.bound, first.kind) == (bound, kind)
    assert text in first.text
    assert first.file and first.line and first.evidence and first.advice
    cost = diagnosis.step - mean_step(RUNS[name.partition("-")[0] + "-base"].measurement)
    assert 0.7 * cost < first.seconds < diagnosis.step


@pytest.mark.parametrize("name", WELL_TUNED)
def test_well_tuned_script_has_no_finding(name):
    diagnosis = diagnose(RUNS[name])
    assert (diagnosis.bound, diagnosis.findings) == ("compute", ())
    assert one_line("train", diagnosis).endswith("the GPU's arithmetic, with no finding.")


def test_gpu_that_idles_between_launches_has_too_small_a_batch():
    diagnosis = diagnose(RUNS["tagger-base"])
    assert (diagnosis.bound, diagnosis.findings[0].kind) == ("launches", "small batch")


def test_model_whose_arithmetic_a_cpu_does_in_the_time_of_the_launches_is_too_small():
    profile = RUNS["tagger-base"].measurement.profile
    rows = [replace(r, work=r.work / 1e4, device=r.device / 20) for r in profile.operators]
    tiny = changed("tagger-base", operators=rows, gpu_busy=profile.gpu_busy / 20)
    assert kinds(tiny)[0] == "small model"


def test_share_of_the_peak_is_that_of_the_precision_in_use():
    half, full = diagnose(RUNS["gpt-base"]), diagnose(RUNS["ranker-tf32"])
    assert (half.precision, full.precision) == ("bf16", "fp32")
    # 13 layers of 2,048 by 2,048 on 4,096 rows. The first needs no gradient for its input.
    operations = (3 * 13 - 1) * 2 * 4096 * 2048**2
    assert full.peak_share == pytest.approx(operations / full.step / 67e12, rel=0.01)


def test_unknown_card_has_findings_and_no_share_of_the_peak():
    for name in ("ranker-tf32", "gpt-vocabulary"):
        run = changed(name, "environment", gpu={"name": "NVIDIA Z9"})
        assert (kinds(run)[0], diagnose(run).peak_share) == (PLANTS[name][1], None)


def test_card_without_tf32_is_told_to_use_half_precision():
    run = changed("ranker-tf32", "environment", gpu={"name": "Tesla V100-SXM2-32GB"})
    assert kinds(run) == ["no mixed precision"]


def test_pinned_copies_at_a_tenth_of_the_links_rate_are_slow():
    profile = RUNS["ranker-pageable"].measurement.profile
    run = changed("ranker-pageable", copies=[replace(c, memory="pinned") for c in profile.copies])
    first = diagnose(run).findings[0]
    assert first.kind == "slow copies"
    assert "PCIe 5 ×16" in first.evidence[1]


@pytest.mark.parametrize(("padding", "found"), [(0.1, []), (0.6, ["padding"])])
def test_padding_beyond_the_usual_costs_its_share_of_the_models_time(padding, found):
    diagnosis = diagnose(changed("gpt-base", "workload", padding=padding, token_source="a mask"))
    assert [finding.kind for finding in diagnosis.findings] == found
    assert all(0.5 < finding.seconds / diagnosis.step < 0.6 for finding in diagnosis.findings)


def with_steps(factors):
    """The well-tuned GPT, whose timed steps took that many times as long as usual."""
    found = RUNS["gpt-base"].measurement
    results = [
        replace(r, samples=tuple(r.value * f for f in factors)) if r.metric == "step_time" else r
        for r in found.results
    ]
    return replace(RUNS["gpt-base"], measurement=replace(found, results=results))


def test_long_steps_that_the_profile_missed_are_not_taken_for_launches():
    diagnosis = diagnose(with_steps([1] * 49 + [51]))
    (finding,) = diagnosis.findings
    assert (diagnosis.bound, finding.kind, finding.file) == ("host", "rare stall", None)
    assert finding.seconds == pytest.approx(diagnosis.step / 2, rel=0.03)


@pytest.mark.parametrize(("long_at", "bound"), [(14, "compute"), (29, "host"), (13, "host")])
def test_only_the_first_smaller_batch_may_take_long_without_being_a_stall(long_at, bound):
    run = with_steps([51 if at == long_at else 1 for at in range(50)])
    samples = tuple(40 if at % 15 == 14 else 64 for at in range(50))
    steps = replace(run.measurement.steps, samples=samples, phase=("timed",) * 50)
    assert diagnose(replace(run, measurement=replace(run.measurement, steps=steps))).bound == bound


@pytest.mark.parametrize("reads_the_loss", [True, False])
def test_arithmetic_after_a_slow_loader_costs_time_if_each_step_waits_for_it(reads_the_loss):
    """The timed lines fill the GPU's time, as on a slow host, so the profile shows no wait."""
    found = RUNS["ranker-tf32"].measurement
    step, profile = mean_step(found), found.profile
    loader = Line("train.py", 1, "main", "for batch in loader:", 2 * step, data=2 * step)
    reading = Line("train.py", 99, "main", "print(loss.item())", 1e-5)
    stretch = step / sum(line.seconds for line in profile.lines)
    lines = [*(replace(x, seconds=stretch * x.seconds) for x in profile.lines), loader, reading]
    stalls = [Stall("wait", "aten::item", len(lines) - 1, 1, 1e-5)] * reads_the_loss
    results = [
        replace(r, samples=(3 * step,) * 50) if r.metric == "step_time" else r
        for r in found.results
    ]
    profile = replace(profile, lines=lines, stalls=stalls, step=3 * step)
    found = replace(found, profile=profile, results=results, steps=None)
    diagnosis = diagnose(replace(RUNS["ranker-tf32"], measurement=found))
    gains = {finding.kind: finding.seconds for finding in diagnosis.findings}
    assert diagnosis.bound == "data"
    assert gains.get("no tf32", 0) > step / 2 if reads_the_loss else "no tf32" not in gains


def test_long_steps_that_cost_little_are_a_finding_only_at_fixed_intervals():
    assert kinds(with_steps([1] * 49 + [6])) == []
    (finding,) = diagnose(with_steps(([1] * 9 + [2.2]) * 5)).findings
    assert finding.summary.startswith("One step in 10 takes far longer")


def test_mending_a_sync_is_enough_where_its_line_makes_the_extra_launches():
    assert kinds(RUNS["ranker-print"]) == ["synchronization"]


def test_products_in_float64_are_named():
    rows = RUNS["ranker-tf32"].measurement.profile.operators
    run = changed("ranker-tf32", operators=[replace(row, dtype="float64") for row in rows])
    assert kinds(run) == ["float64"]


def test_python_of_an_imported_trace_is_no_finding_since_it_includes_the_profiler():
    diagnosis = diagnose(changed("ranker-python-loop", watched_steps=0))
    assert diagnosis.findings == ()
    assert "include the profiler's own work" in diagnosis_text(diagnosis)


def test_slow_python_inside_a_librarys_loop_is_not_to_be_done_less_often():
    lines = RUNS["ranker-python-loop"].measurement.profile.lines
    run = changed("ranker-python-loop", lines=[replace(line, hits=0) for line in lines])
    assert "callbacks" in diagnose(run).findings[0].advice
    assert "less often" in diagnose(RUNS["ranker-python-loop"]).findings[0].advice


def test_diagnosis_of_a_disturbed_run_says_that_it_may_be_wrong():
    run = RUNS["gpt-base"]
    shared = replace(run, measurement=run.measurement.with_note("Shared.", "shared gpu"))
    for said, is_shared in ((diagnose(run), False), (diagnose(shared), True)):
        assert ("may be wrong" in one_line("train", said)) == is_shared
        assert ("may be wrong" in diagnosis_text(said)) == is_shared


@pytest.mark.parametrize(
    "fields",
    [{"profile": None}, {"results": ()}, {"failure": Failure("crash", "It crashed.")}],
    ids=["no profile", "no steps", "failed"],
)
def test_run_without_a_timed_profile_has_no_diagnosis(fields):
    run = RUNS["gpt-base"]
    assert diagnose(replace(run, measurement=replace(run.measurement, **fields))) is None


def test_run_on_a_gpu_whose_kernels_were_not_seen_is_not_taken_for_one_on_a_cpu():
    assert diagnose(changed("gpt-base", gpu_busy=None)) is None


def test_profile_without_lines_has_findings_without_lines():
    run = RUNS["ranker-tf32"]
    profile = run.measurement.profile
    whole = Line(seconds=sum(line.seconds for line in profile.lines))
    profile = profile.with_lines([whole], [0] * len(profile.lines))
    (finding,) = diagnose(
        replace(run, measurement=replace(run.measurement, profile=profile))
    ).findings
    assert (finding.kind, finding.file, finding.line) == ("no tf32", None, None)


@settings(max_examples=60)
@given(st.sampled_from(sorted(RUNS)), st.randoms(use_true_random=False), st.data())
def test_any_part_of_a_profile_gives_a_bar_that_adds_up_to_the_step(name, dice, data):
    profile, fields = RUNS[name].measurement.profile, {}
    for field in data.draw(st.sets(st.sampled_from(["operators", "kernels", "copies", "stalls"]))):
        rows = getattr(profile, field)
        fields[field] = dice.sample(rows, min(len(rows), dice.randint(1, 12)))
    if data.draw(st.booleans()):
        rows = fields.get("operators", profile.operators)
        fields["operators"] = [replace(row, shapes=(), work=0, dtype="") for row in rows]
    diagnosis = diagnose(changed(name, **fields))
    assert min(part.seconds for part in diagnosis.parts) >= 0
    assert sum(part.seconds for part in diagnosis.parts) == pytest.approx(diagnosis.step)
    gains = [finding.seconds for finding in diagnosis.findings]
    assert gains == sorted(gains, reverse=True)
    assert all(0 < gain <= diagnosis.step for gain in gains)
    assert diagnosis_text(diagnosis).startswith("The step is bound by")
