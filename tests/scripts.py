"""Training scripts whose steps take a stated time, so that a verdict's right value is known."""

import textwrap


def paced(seconds="0.02", samples="8", before="", body="pass", steps="10**9", minibatches="1"):
    """The timer reads a clock that each step moves on by `seconds`, an expression in `step`."""
    return "\n".join(
        [
            "import os, sys, time",
            "from pacekeeper import timer as timing",
            "now = 0.0",
            "timing._HostClock.mark = staticmethod(lambda: now)",
            textwrap.dedent(before),
            "timer = timing.StepTimer()",
            f"for step in range({steps}):",
            f"    now += {seconds}",
            textwrap.indent(textwrap.dedent(body), "    "),
            f"    timer.step(samples={samples}, minibatches={minibatches})",
            "",
        ]
    )


def numbered_launch(folder):
    """Code that sets `launch` to 0, 1, 2, ... in the order in which launches reach it."""
    return f"""
        import itertools
        for launch in itertools.count():
            try:
                os.mkdir({str(folder)!r} + f"/launch-{{launch}}")
                break
            except FileExistsError:
                pass
    """
