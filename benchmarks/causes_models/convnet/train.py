import torch
from data import make_loader
from torch import nn

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
BATCH, SIDE, CHANNELS = (128, 96, 128) if GPU else (16, 48, 16)
RATE = 3e-4


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(CHANNELS)

    def forward(self, x):
        y = self.convolution(x)
        return torch.relu(x + self.norm(y))


def train(model, loader):
    optimizer = torch.optim.SGD(model.parameters(), lr=RATE, momentum=0.9)
    for pictures, labels in loader:
        pictures = pictures.to(DEVICE, non_blocking=True)
        labels = labels.to(DEVICE, non_blocking=True)
        pictures = pictures.permute(0, 3, 1, 2) / 255
        with torch.autocast(DEVICE, torch.bfloat16, enabled=GPU):
            loss = nn.functional.cross_entropy(model(pictures), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


torch.manual_seed(0)
torch.backends.cudnn.benchmark = True
layers = [nn.Conv2d(3, CHANNELS, 4, stride=2, padding=1), *(Residual() for _ in range(8))]
layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(CHANNELS, 10)]
network = nn.Sequential(*layers).to(DEVICE, memory_format=torch.channels_last)
train(network, make_loader(BATCH, SIDE, pinned=GPU))
