import zlib

import torch

WORDS = 4096


def word_id(word):
    return zlib.crc32(word.encode()) % WORDS


class Sentences(torch.utils.data.Dataset):
    def __init__(self, length):
        self.words = [f"Word{number * 7919 % 1000}" for number in range(length + 64)]
        self.ids = torch.tensor([word_id(word) for word in self.words])
        self.length = length

    def __len__(self):
        return 500_000

    def __getitem__(self, index):
        span = slice(index % 64, index % 64 + self.length)
        return self.ids[span]
