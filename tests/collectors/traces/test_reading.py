"""Reading traces, on small ones in the forms that Kineto has written."""

import gzip
import json
from dataclasses import replace

import msgspec
import pytest

from pacekeeper.app.services.explain_traces import read_side
from pacekeeper.collectors.traces.events import read_trace
from pacekeeper.collectors.traces.summary import summarise_trace
from pacekeeper.collectors.traces.timeline import Timeline
from pacekeeper.collectors.traces.trimming import MOST_BYTES, trimmed
from pacekeeper.collectors.traces.work import work_of
from pacekeeper.errors import PacekeeperError
from pacekeeper.profile import Line, Operator, Profile

OLD_NAMES = {"cpu_op": "Operator", "user_annotation": "Operator", "cuda_runtime": "Runtime"}
OLD_NAMES |= {"kernel": "Kernel", "gpu_memcpy": "Memcpy"}


def event(category, name, start, length, thread=1, **args):
    where = {"ph": "X", "tid": thread, "ts": start, "dur": length}
    return {"cat": category, "name": name, "args": args, **where}


def one_step():
    shapes = {"Input Dims": [[4, 8], [8, 2]], "Input type": ["c10::BFloat16"] * 2}
    return [
        event("user_annotation", "ProfilerStep#1", 0, 1000),
        event("gpu_user_annotation", "ProfilerStep#1", 50, 2000, 7),
        event("cpu_op", "aten::to", 10, 200),
        event("cuda_runtime", "cudaMemcpyAsync", 20, 100, correlation=1),
        event("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", 30, 80, 7, correlation=1, bytes=64),
        event("cuda_runtime", "cudaStreamSynchronize", 130, 50, correlation=2),
        event("cpu_op", "aten::matmul", 300, 100),
        event("cpu_op", "aten::mm", 310, 80, **shapes, **{"External id": 9}),
        # CUPTI has its own number for this thread. The kernel runs after the step's end.
        event("cuda_runtime", "cudaLaunchKernel", 320, 10, -5, correlation=3, **{"External id": 9}),
        event("kernel", "void gemm<float>", 1100, 400, 7, correlation=3),
        event("cuda_runtime", "cudaHostAlloc", 500, 300, 99, correlation=4),
    ]


def in_2021(events):
    return [{**e, "cat": OLD_NAMES.get(e["cat"], ""), "tid": str(e["tid"])} for e in events]


def as_json(events):
    return json.dumps({"displayTimeUnit": "ms", "traceEvents": events}).encode()


FORMS = {
    "plain": as_json,
    "gzipped": lambda events: gzip.compress(as_json(events)),
    "old": lambda events: as_json(in_2021(events)),
    "bare list": lambda events: json.dumps(events).encode(),
    "byte order mark": lambda events: b"\xef\xbb\xbf" + as_json(events),
    "endless rate": lambda events: as_json(events).replace(b'"bytes"', b'"rate": inf, "bytes"'),
    "sizes rewritten": lambda events: as_json(events).replace(b"[4, 8]", b'[4.0, "8"]'),
    "no UTF-8": lambda events: as_json(events).replace(b"<float>", b"\xff\x01"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_step(tmp_path, form):
    (tmp_path / "trace").write_bytes(FORMS[form](one_step()))
    side, notes = read_side(tmp_path / "trace")
    profile = side.profile
    assert (profile.profiled_steps, notes) == (1, [])
    assert (side.step, profile.gpu_busy) == pytest.approx((1000e-6, 480e-6))
    (product,) = [row for row in profile.operators if row.launches]
    assert (product.name, product.within, product.dtype) == ("aten::mm", "aten::matmul", "bfloat16")
    assert (product.work, product.device) == pytest.approx((2 * 4 * 8 * 2, 400e-6))
    (copy,), (wait,) = profile.copies, profile.stalls
    assert (copy.direction, copy.memory, copy.bytes) == ("host to device", "pageable", 64)
    assert (wait.kind, wait.count, wait.seconds) == ("wait", 1, pytest.approx(150e-6))


def test_trace_without_steps_is_one_step_and_says_so(tmp_path):
    (tmp_path / "trace").write_bytes(as_json(one_step()[2:]))
    side, notes = read_side(tmp_path / "trace")
    assert side.step == pytest.approx(1490e-6)
    assert "marks no steps" in notes[0]


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"", "not a complete trace"),
        (b'{"benchmarks": []}', "not a complete trace"),
        (as_json(one_step())[:300], "not a complete trace"),
        (gzip.compress(as_json(one_step()))[:90], "cut short"),
        (as_json([]), "no operators or kernels"),
    ],
    ids=["empty", "other JSON", "cut", "cut gzip", "no events"],
)
def test_bad_file_is_named(tmp_path, data, complaint):
    (tmp_path / "bad.json").write_bytes(data)
    with pytest.raises(PacekeeperError, match=f"bad.json.*{complaint}"):
        read_side(tmp_path / "bad.json")


def test_large_profile_is_cut_to_size_and_keeps_its_totals():
    lines = [Line("model.py", n, "forward", "x" * 150, seconds=n * 1e-6) for n in range(1, 1500)]
    row = Operator("", "aten::outer", "forward", 0, 0, 1, 1e-5, 2e-5, 1, 9, "float32", ((8, 8),))
    rows = [
        replace(row, name=f"aten::op{n % 97}", line=n % 1500, ran_at=n % 1500) for n in range(5000)
    ]
    cut = trimmed(Profile(lines=(Line(), *lines), operators=tuple(rows)))
    assert len(msgspec.json.encode(cut)) <= MOST_BYTES
    assert sum(row.device for row in cut.operators) == pytest.approx(5000 * 2e-5, rel=1e-3)
    total = sum(line.seconds for line in lines)
    assert sum(line.seconds for line in cut.lines) == pytest.approx(total, rel=1e-3)
    assert cut.lines[-1].number == 1499


def test_copy_that_overlaps_a_kernel_keeps_its_own_duration(tmp_path):
    events = [{**e, "ts": 30} if e["cat"] == "kernel" else e for e in one_step()]
    (path := tmp_path / "trace.json").write_bytes(as_json(events))
    (copy,) = read_side(path)[0].profile.copies
    assert copy.seconds < copy.duration == pytest.approx(80e-6)


@pytest.mark.parametrize(
    ("name", "shapes", "operations"),
    [
        # Compiled code passes the output as one more input.
        ("aten::mm", [[4, 8], [8, 2], [4, 2]], 2 * 4 * 8 * 2),
        ("aten::addmm", [[2], [4, 8], [8, 2], [], [], [4, 2]], 2 * 4 * 8 * 2),
        # The gradient, the input and the weights, of a strided and of a transposed convolution.
        ("aten::convolution_backward", [[1, 5, 4, 4], [1, 3, 8, 8], [5, 3, 2, 2]], 4 * 16 * 60),
        ("aten::convolution_backward", [[1, 5, 8, 8], [1, 3, 4, 4], [3, 5, 2, 2]], 4 * 16 * 60),
    ],
)
def test_operations_are_counted_from_the_right_inputs(name, shapes, operations):
    assert work_of(name, json.dumps(shapes).encode(), b"[]", b"[]", b"[]").amount == operations


def test_closure_of_an_optimizers_step_is_not_the_optimizers_own_work(tmp_path):
    node = "autograd::engine::evaluate_function: MmBackward0"
    events = [
        event("user_annotation", "ProfilerStep#1", 0, 1000),
        event("user_annotation", "Optimizer.step#Adam.step", 10, 900),
        event("cpu_op", "aten::mm", 20, 100),
        event("user_annotation", "Optimizer.zero_grad#Adam.zero_grad", 200, 50),
        event("cpu_op", "aten::zero_", 210, 10),
        event("cpu_op", node, 300, 100, 2),
        event("cpu_op", "aten::_foreach_add_", 500, 100),
    ]
    (tmp_path / "trace").write_bytes(as_json(events))
    assert {row.name: row.phase for row in read_side(tmp_path / "trace")[0].profile.operators} == {
        "aten::mm": "forward",
        "aten::zero_": "optimizer",
        "MmBackward0": "backward",
        "aten::_foreach_add_": "optimizer",
    }


def test_operator_that_calls_its_namesake_is_not_clipped_as_an_outlier(tmp_path):
    step = event("user_annotation", "ProfilerStep#1", 0, 1000)
    calls = event("cpu_op", "aten::sort", 100, 820), event("cpu_op", "aten::sort", 110, 800)
    (path := tmp_path / "trace.json").write_bytes(as_json([step, *calls]))
    trace = read_trace(path)
    (row,) = summarise_trace(trace, Timeline(trace), {("train.py", 1, "main"): 1.0}).operators
    assert row.host == pytest.approx(820e-6)
