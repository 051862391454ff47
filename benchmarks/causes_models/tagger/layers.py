import torch
from torch import nn


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        return x * torch.sigmoid(1.7 * x) + 0.1 * torch.tanh(x) * x


class Layer(nn.Module):
    def __init__(self, width, inner):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.mix = nn.MultiheadAttention(width, width // 64, batch_first=True)
        self.grow, self.shrink = nn.Linear(width, inner), nn.Linear(inner, width)
        self.gate = torch.compile(Gate())

    def forward(self, x):
        normed = self.norm(x)
        x = x + self.mix(normed, normed, normed, need_weights=False)[0]
        return x + self.shrink(self.gate(self.grow(x)))
