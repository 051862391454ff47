"""Any bytes give sound figures or a clear error."""

import contextlib
import math
import random
import re

import msgspec
import pytest

from pacekeeper.errors import PacekeeperError

EVENT = ':::MLLOG {"time_ms": 17#000, "key": "%s", "value": %s, "metadata": {"step": #}}\n'
LINES = {
    "nanogpt": "tokens per iteration will be: 4,096\n0: iter #: loss 3.2, time 5#.00ms, mfu 2%\n",
    "evaluated": "step #: train loss 3, val loss 3\niter #: loss 3.2, time 5#.00ms\n"
    "iter #5: loss 3.2, time 5#.00ms\n",
    "nanochat": "step # | loss: 9.1 | dt: 250.00ms | tok/sec: 1,048,576 | \n",
    "modded": "step:#/99 train_time:#00ms step_avg:100.00ms\n",
    "megatron": "2025-01-02 03:04:05 iteration #/ 99 | elapsed time per iteration (ms): 20.0 | "
    "global batch size: 64 | samples per second: 3200.0 |\n",
    "torchtitan": "[rank0]:step: #  loss: 4.9  \x1b[34mtps: 10,276  mfu: 3%\n",
    "s/sec": "0: 000 : 00020/01024 : # : loss = 7.1E-01 (lr=1.41E-06, s/sec=0.967)\n",
    "mllog": EVENT % ("run_start", "null")
    + EVENT % ("tracked_stats", '{"throughput": 2.5}')
    + EVENT % ("run_stop", "null"),
    "tqdm": "\r 5%|█  | #/99 [00:#<01:00,  1.25s/it]",
    "lightning": "\rEpoch 0:  5%|█  | #/99 [00:#<01:00,  1.00it/s, v_num=0]",
    "rich": "Epoch 1/1 ━━ #/60 0:00:15 • 0:00:00 4.00it/s v_num: 1\n",
    "printed": "\r#/20 [00:#<00:00, 2.00it/s]\nTotal optimization steps = 20\n{'train_runtime': "
    "10.0, 'train_samples_per_second': 8.0, 'train_steps_per_second': 2.0}\n",
    "own": "at # took 2.5 ms, clock #\n",
}
TEXTS = {kind: "".join(t.replace("#", str(n)) for n in range(10, 16)) for kind, t in LINES.items()}
TEXTS["state"] = (
    '{"global_step": 20, "max_steps": 40, "log_history": [{"loss": 2, "step": 10}, {"step": 20, '
    '"train_runtime": 10, "train_samples_per_second": 8, "train_steps_per_second": 4}]}'
)
PATTERNS = (
    r"at (?P<step>\S+) took (?P<time>\S+)? (?P<unit>\S+)?,",
    r"at (?P<step>\S+).*clock (?P<elapsed_s>\S+)",
)
ROUNDS = 50
ODD = ["0", "0.00", "-1", "1e999", "1e-999", "9" * 12, "9" * 400, "NaN", "null", "[]", "{}", '"x"']
ODD += ["1.2.3", "1,2", "", "\n", "\x00", "٣", "²", "true", "inf", ":"]


def damaged(text, dice):
    pieces = re.split(r"(\d+(?:\.\d+)?)", text)
    odd = dice.choice(ODD)
    for _ in range(dice.choice([1, 2, 8, 200])):
        pieces[dice.randrange(1, len(pieces), 2)] = odd
    data = bytearray("".join(pieces).encode())
    for _ in range(dice.randrange(3)):
        at = dice.randrange(len(data) + 1)
        more = dice.choice([dice.randbytes(3), dice.choice(list(TEXTS.values())).encode(), b""])
        data[at : at + dice.choice([0, 1, 50, 5000])] = more
    return bytes(data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", TEXTS)
def test_damaged_log_gives_sound_figures_or_a_clear_error(read, kind):
    dice = random.Random(kind)
    assert read(TEXTS[kind], **({"pattern": PATTERNS[0]} if kind == "own" else {})).values
    for _ in range(ROUNDS):
        options = dice.choice([{}, {}, {"warmup": 2}, {"batch_size": 8}])
        options |= {"pattern": dice.choice(PATTERNS)} if kind == "own" else {}
        with contextlib.suppress(PacekeeperError):
            log = read(damaged(TEXTS[kind], dice), **options)
            measurement = log.found.measurement
            numbers = [n for result in measurement.results for n in (result.value, *result.samples)]
            assert numbers and all(math.isfinite(n) and n > 0 for n in numbers)
            stored = msgspec.json.encode(measurement)
            assert msgspec.json.decode(stored, type=type(measurement)) == measurement


@pytest.mark.parametrize(
    "piece",
    ["iter 1: loss ", "iteration 1/ |", "step 1|", "step:1/1 ", " [00:01<", ":::MLLOG {", "1", " "],
)
def test_huge_line_that_nearly_matches_is_passed_over(read, piece):
    signs = "elapsed time per iteration | dt: train_time: it/s • tps: s/sec=\n"
    text = piece * (200_000 // len(piece)) + signs + "iter 5: loss 3.2, time 500.00ms\n"
    assert read(text).values == {"step_time": 0.5}
