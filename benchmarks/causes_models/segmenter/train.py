import json
import time
from pathlib import Path

import numpy as np
import torch
from network import Segmenter
from torch.nn import functional as F

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
BATCH, BANDS, SIDE = (24, 32, 256) if GPU else (2, 8, 32)
CLASSES = 8
RATE = 3e-4


def load_tiles():
    dice = np.random.default_rng(0)
    tiles = torch.from_numpy(dice.integers(256, size=(BATCH, BANDS, SIDE, SIDE), dtype=np.uint8))
    masks = torch.from_numpy(dice.integers(CLASSES, size=(BATCH, SIDE, SIDE), dtype=np.uint8))
    return [part.pin_memory() if GPU else part for part in (tiles, masks)]


class Trainer:
    def __init__(self, config):
        self.config, self.steps, self.scores = config, 0, []
        self.model = Segmenter(BANDS, config["channels"], CLASSES).to(DEVICE)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=RATE)

    def upload(self):
        """Stands for a slow service."""
        time.sleep(0.08)
        self.scores.clear()

    def step(self, tiles, masks):
        tiles, masks = (part.to(DEVICE, non_blocking=True) for part in (tiles, masks))
        logits = self.model(tiles / 255)
        loss = F.cross_entropy(logits, masks.long())
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss

    def fit(self, batch):
        for _ in range(self.config["epochs"] * 50):
            self.scores.append(self.step(*batch))
            self.steps += 1
            if self.steps % self.config["upload_every"] == 0:
                self.upload()


def main():
    config = json.loads(Path("config.json").read_text())
    torch.manual_seed(0)
    torch.backends.cudnn.deterministic = config["repeatable"]
    Trainer(config).fit(load_tiles())


if __name__ == "__main__":
    main()
