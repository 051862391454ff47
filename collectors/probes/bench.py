"""What a probe is handed: the device to measure, and somewhere to put what it finds."""

from __future__ import annotations

import contextlib
import gc
import json
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

ON_CPU, ON_GPU = "on the CPU", "on the GPU"


def appender(path: str) -> Callable[..., None]:
    """Each event is on disk at once, so a crash loses only the probe that caused it."""

    def send(**event: object) -> None:
        with open(path, "a", encoding="utf-8") as report:
            report.write(json.dumps(event) + "\n")

    return send


class Bench:
    def __init__(self, device: str, send: Callable[..., None]) -> None:
        self.device, self.on_gpu = device, device == "cuda"
        self.send = send

    def add(
        self, metric: str, value: float, params: Mapping[str, Any], samples: Sequence[float] = ()
    ) -> None:
        self.send(result={"metric": metric, "value": value, "params": params, "samples": samples})

    def note(self, text: str) -> None:
        self.send(note=text)

    @contextlib.contextmanager
    def variant(self, name: str) -> Iterator[None]:
        """A part of a probe that may fail alone: one precision, say."""
        self.send(variant=name)
        try:
            yield
        except Exception as error:
            self.fail(error, name)
            # After a fault in a kernel this raises too, and nothing more can be measured here.
            self.release()

    def fail(self, error: Exception, variant: str = "") -> None:
        first_line = str(error).strip().partition("\n")[0]
        message = f"{type(error).__name__}: {first_line}"
        self.send(error={"variant": variant, "message": message, "output": traceback.format_exc()})
        traceback.clear_frames(error.__traceback__)  # They hold the tensors that did not fit.

    def release(self) -> None:
        """Give back the GPU memory that is no longer in use."""
        if self.on_gpu and (torch := sys.modules.get("torch")):
            gc.collect()
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
