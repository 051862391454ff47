"""The speed-ups that `tune` switches on from outside the script, each in one file.

The launcher imports these files too, so they import torch only inside their functions.
"""

from __future__ import annotations

from pacekeeper.collectors.agent.switches.bf16 import Bf16
from pacekeeper.collectors.agent.switches.channels_last import ChannelsLast
from pacekeeper.collectors.agent.switches.compile import Compile
from pacekeeper.collectors.agent.switches.cuda_graphs import CudaGraphs
from pacekeeper.collectors.agent.switches.cudnn_benchmark import CudnnBenchmark
from pacekeeper.collectors.agent.switches.expandable_segments import ExpandableSegments
from pacekeeper.collectors.agent.switches.frozen_gc import FrozenGc
from pacekeeper.collectors.agent.switches.fused_optimizer import FusedOptimizer
from pacekeeper.collectors.agent.switches.malloc import Malloc
from pacekeeper.collectors.agent.switches.non_blocking import NonBlocking
from pacekeeper.collectors.agent.switches.persistent_workers import PersistentWorkers
from pacekeeper.collectors.agent.switches.pinned_memory import PinnedMemory
from pacekeeper.collectors.agent.switches.switch import Switch
from pacekeeper.collectors.agent.switches.tf32 import Tf32
from pacekeeper.collectors.agent.switches.threads import Threads
from pacekeeper.collectors.agent.switches.workers import Workers

# They act in this order: a model gets its layout, is compiled, and is then called under autocast.
_IN_ORDER = (
    Workers,
    PersistentWorkers,
    PinnedMemory,
    NonBlocking,
    Tf32,
    CudnnBenchmark,
    ChannelsLast,
    Compile,
    CudaGraphs,
    Bf16,
    FusedOptimizer,
    FrozenGc,
    Threads,
    ExpandableSegments,
    Malloc,
)
SWITCHES: dict[str, type[Switch]] = {switch.name: switch for switch in _IN_ORDER}
