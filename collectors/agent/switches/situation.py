"""What a switch looks at, to say whether it applies. Times are seconds of one step."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

# From this share of the step on, launching kernels holds the GPU up.
_LAUNCH_SHARE = 0.1
# A kernel that is shorter, in seconds, may take the host longer to launch once it is fused.
_SHORT_KERNEL = 40e-6


@dataclass(frozen=True)
class Situation:
    step: float
    on_gpu: bool
    # For each rank.
    cores: int
    settings: Mapping[str, Any]
    # The names of the switches that are on.
    switches: frozenset[str]
    # The diagnosis: its bar by bound, and its findings by kind.
    parts: Mapping[str, float]
    findings: Mapping[str, float]
    products: float = 0.0
    convolutions: float = 0.0
    optimizer: float = 0.0
    # How many the GPU runs in a step.
    kernels: float = 0.0
    is_channels_last: bool = False
    # As in `Switched`.
    epoch_batches: int = 0
    # How many lines call backward() in a step.
    backward_lines: int = 1
    # A trial has shown that faster kernels would only wait for their launches.
    launches_hide_kernels: bool = False

    def part(self, bound: str) -> float:
        return self.parts.get(bound, 0.0)

    def finding(self, kind: str) -> float:
        return self.findings.get(kind, 0.0)

    @property
    def waits_for_launches(self) -> bool:
        return self.launches_hide_kernels or self.part("launches") > _LAUNCH_SHARE * self.step

    @property
    def has_short_kernels(self) -> bool:
        return self.part("compute") < _SHORT_KERNEL * self.kernels
