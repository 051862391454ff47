import logging

import torch
from torch import nn

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
BATCH, WIDTH = (65536, 512) if GPU else (2048, 32)
RATE = 3e-4
log = logging.getLogger("train")


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(2))

    def forward(self, x, mode):
        scale = 0.5 if mode.startswith("train") else 1.0
        for layer in self.layers:
            y = layer(x)
            y = y * torch.sigmoid(1.7 * y) + 0.1 * y * y - 0.2 * y.abs()
            x = x + scale * y / (1 + y * y)
        return x.square().mean()


torch.manual_seed(0)
torch.set_float32_matmul_precision("high")
model = torch.compile(Gated().to(DEVICE))
optimizer = torch.optim.SGD(model.parameters(), lr=RATE)
points = torch.randn(BATCH, WIDTH, device=DEVICE)

for step in range(5000):
    loss = model(points, "train")
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    log.debug("step %d", step)
