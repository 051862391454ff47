"""What bandwidth tools, the profiler and other trackers write."""

from pacekeeper.collectors.importers.reading import FolderFormat, Format
from pacekeeper.collectors.importers.tools import (
    action_benchmark,
    asv,
    bandwidth_test,
    google_benchmark,
    nccl_tests,
    nvbandwidth,
    pytest_benchmark,
    torch_profiler,
)

FORMATS: tuple[Format | FolderFormat, ...] = (
    asv.FOLDER,
    asv.FILE,
    torch_profiler.FORMAT,
    action_benchmark.HISTORY,
    action_benchmark.CUSTOM,
    pytest_benchmark.FORMAT,
    google_benchmark.FORMAT,
    nvbandwidth.FORMAT,
    bandwidth_test.FORMAT,
    nccl_tests.FORMAT,
)
