import numpy as np
from torch.utils.data import DataLoader, Dataset


class Pictures(Dataset):
    def __init__(self, side):
        self.side = side
        self.dice = np.random.default_rng(0)
        self.pictures = self.dice.integers(256, size=(256, side + 8, side + 8, 3), dtype=np.uint8)

    def __len__(self):
        return 200_000

    def __getitem__(self, index):
        top, left = self.dice.integers(8, size=2)
        picture = self.pictures[index % 256, top : top + self.side, left : left + self.side]
        picture = np.ascontiguousarray(picture[:, ::-1])
        return picture, index % 10


def make_loader(batch, side, pinned):
    return DataLoader(
        Pictures(side),
        batch_size=batch,
        num_workers=4,
        pin_memory=pinned,
    )
