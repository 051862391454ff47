import torch
from torch import nn


def stage(inputs, outputs, **options):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, **options), nn.ReLU())


class Segmenter(nn.Module):
    def __init__(self, bands, width, classes):
        super().__init__()
        self.fine = stage(bands, width, stride=2, padding=1)
        self.coarse = nn.Sequential(
            stage(width, 2 * width, stride=2, padding=1),
            *(stage(2 * width, 2 * width, dilation=gap, padding=gap) for gap in (1, 2, 4, 8)),
            nn.ConvTranspose2d(2 * width, width, 4, stride=2, padding=1),
        )
        self.classify = nn.ConvTranspose2d(2 * width, classes, 2, stride=2)

    def forward(self, tiles):
        fine = self.fine(tiles)
        return self.classify(torch.cat([fine, self.coarse(fine)], 1))
