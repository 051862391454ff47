"""Loops that learn, and that do not. `python learning_loops.py FOLDER DEVICE NAME...` runs some.

As in loops.py, each runs in a fork of one process, and reports into FOLDER/NAME.
"""

import multiprocessing
import os
import sys
from pathlib import Path

import torch
import torch._dynamo
from torch import nn
from torch.utils.checkpoint import checkpoint

DEVICE = sys.argv[2]
RUN_BACKWARD = torch.autograd.graph._engine_run_backward


def train(loss=None, prepare=None, backward=None, step=None, width=16, lr=0.01, steps=12, batch=8):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(16, width), nn.Tanh(), nn.Linear(width, 1)).to(DEVICE)
    x = torch.randn(batch, 16, device=DEVICE)
    if prepare:
        prepare(model)
    optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], lr=lr)
    for number in range(steps):
        optimizer.zero_grad()
        if loss != "own":
            value = (loss or nn.Sequential.__call__)(model, x).square().mean()
            (backward or torch.Tensor.backward)(value)
        step(optimizer, model, x, number) if step else optimizer.step()
        if number == 2:
            assert torch.autograd._engine_run_backward is RUN_BACKWARD, "the hook is still there"


def plain():
    train()


def other_numerics():
    train(lambda model, x: model(x * 1.001))


def larger_batch():
    train(batch=16)


def smaller_model():
    train(width=2)


def accumulation():
    def step(optimizer, model, x, number):
        for half in x.chunk(2):
            (model(half).square().mean() / 2).backward()
        optimizer.step()

    train("own", step=step)


def scaled(scale=2.0**16):
    scaler = torch.amp.GradScaler(DEVICE, init_scale=scale)

    def step(optimizer, *_):
        scaler.step(optimizer)
        scaler.update()

    train(backward=lambda loss: scaler.scale(loss).backward(), step=step)


def scaler_overflows():
    scaler = torch.amp.GradScaler(DEVICE, init_scale=2.0**127)

    def step(optimizer, *_):
        scaler.step(optimizer)
        scaler.update()

    train(lambda model, x: 10 * model(x), None, lambda loss: scaler.scale(loss).backward(), step)


def checkpointed():
    train(lambda model, x: checkpoint(model, x.requires_grad_(), use_reentrant=True))


def compiled():
    train(torch.compile(lambda model, x: model(x), backend="aot_eager"))


def zero_initialised_head():
    train(lambda model, x: model(x) - 1, lambda model: nn.init.zeros_(model[2].weight))


def under_no_grad():
    train(torch.no_grad()(lambda model, x: model(x)), None, lambda v: v.requires_grad_().backward())


def no_backward():
    train(backward=lambda loss: None)


def cleared_before_the_step():
    train(step=lambda optimizer, *_: (optimizer.zero_grad(set_to_none=False), optimizer.step()))


def detached():
    train(lambda model, x: model[2](model[:2](x).detach()))


def frozen():
    train(prepare=lambda model: model[0].requires_grad_(False))


def nan_inputs():
    train(lambda model, x: model(x * float("nan")))


def nan_later():
    def step(optimizer, model, x, number):
        optimizer.step()
        globals()["kept"] = model  # As in a script that is stopped while it trains.
        if number == 6:
            x.fill_(float("nan"))

    train(step=step)


def more_memory():
    def loss(model, x):
        model.kept = x.repeat(2**16, 1)
        return model(x)

    train(loss)


def _run(name, folder):
    os.environ["PACEKEEPER_OUTPUT"] = str(folder)
    torch.set_num_threads(1)
    globals()[name]()
    (folder / "ended").touch()


if __name__ == "__main__":
    for name in sys.argv[3:]:
        folder = Path(sys.argv[1], name)
        folder.mkdir()
        child = multiprocessing.get_context("fork").Process(target=_run, args=(name, folder))
        child.start()
        child.join()
