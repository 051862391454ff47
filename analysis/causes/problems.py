"""What a cause and a finding both say of a problem, and how to mend it."""

from typing import NamedTuple


class Problem(NamedTuple):
    summary: str
    advice: str


SLOW_LOADER = Problem(
    "The step waits for its data",
    "Give the loader more workers, or make each sample cheaper to load and prepare.",
)
LARGE_COPIES = Problem(
    "Much is copied between the host and the GPU, while no kernel runs",
    "Copy the smallest form of the data, and convert it on the GPU. "
    "What does not change needs copying only once.",
)
SLOW_LINK = Problem(
    "Copies between the host and the GPU are far slower than the card's link",
    "Check the PCIe link and the NUMA node with `pacekeeper machine`.",
)
MODEL_ON_CPU = Problem(
    "The model is trained on the CPU, and not on the GPU",
    "Check the device that the model and its batches are moved to.",
)
WORK_ON_CPU = Problem(
    "Work runs on the CPU, while the GPU waits",
    "Keep the tensors on the GPU, and use torch's operators there.",
)
NO_TF32 = Problem(
    "Products of float32 run at full precision, without the tensor cores (tf32 is off)",
    'Allow tf32 with torch.set_float32_matmul_precision("high").',
)
UNFUSED_ATTENTION = Problem(
    "Attention is computed by separate operators, and not by a fused kernel",
    "Use scaled_dot_product_attention, with a type and a mask that its fused kernels take.",
)
UNFUSED_OPTIMIZER = Problem(
    "The optimizer runs many small operators in place of a few fused ones",
    "Pass fused=True to the optimizer.",
)
GRAPH_BREAK = Problem(
    "A graph break splits the compiled code, so less of it is fused",
    "Move it out of the compiled code. fullgraph=True turns each break into an error.",
)
RECOMPILING = Problem(
    "torch.compile keeps compiling the same code again",
    "Pass values that change as tensors, and pad or mark shapes that do. "
    "TORCH_LOGS=recompiles names each reason.",
)
GAVE_UP_COMPILING = Problem(
    "torch.compile compiled the same code again, and runs it eagerly past its limit",
    RECOMPILING.advice,
)
COLLECTING = Problem(
    "gc.collect() runs in the training loop",
    "Collect seldom or never in the loop. gc.freeze() after set-up makes collections short.",
)
EMPTY_CACHE = Problem(
    "empty_cache() runs in the training loop, so GPU memory is freed and allocated anew",
    "Remove the call: torch uses its cached memory again by itself.",
)
ALLOCATING = Problem(
    "Memory is allocated from the driver during steps, and not from torch's cache",
    "Look for tensors that are kept from step to step, for sizes that keep changing, "
    "and for a GPU that is nearly full.",
)
SLOW_PYTHON = Problem(
    "Python or I/O takes time outside torch's operators",
    "Do it less often, or off the training thread.",
)
RARE_STALL = Problem(
    "A few steps take far longer, and none of them was among those profiled",
    "It may be the machine, or work that is done seldom. More --steps would tell.",
)


def regular_stall(interval: int) -> Problem:
    return Problem(
        f"One step in {interval} takes far longer, and the profile does not show why",
        "Look for work that is done every so many steps, or at the end of an epoch.",
    )


def pageable(direction: str) -> Problem:
    if direction == "host to device":
        return Problem(
            "Copies to the GPU use pageable memory, and not pinned",
            "Pin the batches (pin_memory=True), and copy them with non_blocking=True.",
        )
    return Problem(
        "Copies from the GPU use pageable memory, and not pinned",
        "Copy less or less often, or into a pinned tensor with non_blocking=True.",
    )


def sync(share_of_steps: float) -> Problem:
    return Problem(
        f"The host waits for the GPU at {'every step' if share_of_steps > 0.9 else 'some steps'}",
        "Keep the value on the GPU, and read it seldom. .item(), .cpu(), printing a tensor and "
        "testing one in an `if` all wait.",
    )


def odd_size(size: int) -> Problem:
    return Problem(
        f"A size of {size} is no multiple of 8, so it misses the fast tensor-core kernels",
        f"Round the size up to {-(-size // 64) * 64}, a multiple of 64.",
    )
