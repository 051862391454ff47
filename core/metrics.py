"""The metrics that Pacekeeper knows: each one's label, unit and better direction."""

from dataclasses import dataclass

from pacekeeper.run import Better

THROUGHPUT = "throughput"
TOKEN_THROUGHPUT = "token_throughput"
OVERALL_THROUGHPUT = "overall_throughput"
STEP_TIME = "step_time"
MINIBATCH_TIME = "minibatch_time"
PAUSE_TIME = "pause_time"
BANDWIDTH = "bandwidth"
MATMUL_RATE = "matmul_rate"
GPU_BUSY_SHARE = "gpu_busy_share"
PEAK_FLOPS_SHARE = "peak_flops_share"
PEAK_MEMORY = "peak_memory"
TIME_TO_FIRST_STEP = "time_to_first_step"
LEARNING_PARAMETERS = "learning_parameters"
OTHER_PARAMETERS = "other_parameters"
# Beyond any real figure, and such that sums, ratios and their squares stay finite.
SMALLEST, LARGEST = 1e-30, 1e30
# One slowdown of training shows in all of these, and is reported in only one.
TRAINING = (THROUGHPUT, TOKEN_THROUGHPUT, STEP_TIME)
# Any measure of training's speed, the preferred first.
SPEEDS = (*TRAINING, MINIBATCH_TIME)
# Those of the checks beside speed.
CHECKED = (PEAK_MEMORY, TIME_TO_FIRST_STEP, LEARNING_PARAMETERS)


@dataclass(frozen=True)
class Metric:
    label: str
    unit: str
    better: Better
    # Whether its changes are flagged. The others repeat a flagged metric, are too noisy, or have
    # rules of their own in analysis/checks/.
    flagged: bool = False


METRICS = {
    THROUGHPUT: Metric("Throughput", "samples/s", "higher", flagged=True),
    TOKEN_THROUGHPUT: Metric("Token throughput", "tokens/s", "higher"),
    OVERALL_THROUGHPUT: Metric("Throughput with evaluation", "samples/s", "higher", flagged=True),
    "speed_ratio": Metric("Speed ratio", "×", "higher", flagged=True),
    STEP_TIME: Metric("Step time", "s", "lower", flagged=True),
    MINIBATCH_TIME: Metric("Time per minibatch", "s", "lower"),
    BANDWIDTH: Metric("Bandwidth", "B/s", "higher", flagged=True),
    "bus_bandwidth": Metric("Bus bandwidth", "B/s", "higher", flagged=True),
    "cache_bandwidth": Metric("Copy rate within the cache", "B/s", "higher"),
    PEAK_MEMORY: Metric("Peak memory", "B", "lower"),
    TIME_TO_FIRST_STEP: Metric("Time to the first step", "s", "lower"),
    LEARNING_PARAMETERS: Metric("Parameters that learn", "", "higher"),
    OTHER_PARAMETERS: Metric("Parameters that do not learn", "", "lower"),
    "padding_share": Metric("Padding", "%", "lower"),
    PAUSE_TIME: Metric("Evaluation and checkpoints", "s", "lower"),
    "flop_rate": Metric("Arithmetic rate of training", "FLOP/s", "higher"),
    MATMUL_RATE: Metric("Matrix product rate", "FLOP/s", "higher", flagged=True),
    "arithmetic_intensity": Metric("Arithmetic intensity", "FLOP/B", "higher"),
    "tensor_core_share": Metric("Kernel time on tensor cores", "%", "higher"),
    GPU_BUSY_SHARE: Metric("Step time in kernels", "%", "higher"),
    PEAK_FLOPS_SHARE: Metric("Share of peak FLOP/s", "%", "higher"),
    "cpu_operations": Metric("Operations on the CPU", "", "lower"),
    # From logs and traces. Each depends on how many steps were run.
    "logged_run_time": Metric("Length of the run", "s", "lower"),
    "running_mean_step_time": Metric("Step time, as the log's running mean", "s", "lower"),
    "traced_kernel_time": Metric("Time in kernels, over the whole trace", "s", "lower"),
}


@dataclass(frozen=True)
class CopyKind:
    """Copies that a script makes. The kind is in its metrics' names, so that all of a training
    run's results have the same parameters."""

    direction: str
    memory: str

    @property
    def label(self) -> str:
        return (
            f"{self.memory} copies {'to' if self.direction.startswith('host') else 'from'} the GPU"
        )

    @property
    def bandwidth(self) -> str:
        return self._metric("bandwidth")

    @property
    def bytes(self) -> str:
        return self._metric("bytes")

    @property
    def copy_size(self) -> str:
        return self._metric("copy_size")

    def _metric(self, figure: str) -> str:
        return "_".join([*self.direction.split(), self.memory, figure])


COPY_KINDS = tuple(
    CopyKind(direction, memory)
    for direction in ("host to device", "device to host")
    for memory in ("pinned", "pageable")
)
COPY_BANDWIDTHS = {kind.bandwidth: kind for kind in COPY_KINDS}
for _kind in COPY_KINDS:
    METRICS[_kind.bandwidth] = Metric(f"Bandwidth of {_kind.label}", "B/s", "higher", flagged=True)
    METRICS[_kind.bytes] = Metric(f"Bytes a step in {_kind.label}", "B", "lower")
    METRICS[_kind.copy_size] = Metric(f"Mean size of {_kind.label}", "B", "higher")


def label_of(metric: str) -> str:
    """An import may bring a metric that is not ours."""
    return METRICS[metric].label if metric in METRICS else metric


def direction_of(metric: str, imported: Better | None) -> Better | None:
    """Which way is better. `imported` is what a file said of a metric that is not ours."""
    return METRICS[metric].better if metric in METRICS else imported


def time_power(better: Better | None) -> int:
    """A value to this power grows with the time that the work takes: -1 for a rate, else 1."""
    return -1 if better == "higher" else 1
