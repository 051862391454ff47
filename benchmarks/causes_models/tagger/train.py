import argparse

import torch
from corpus import WORDS, Sentences
from layers import Layer
from torch import nn

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
BATCH, LENGTH, WIDTH = (24, 512, 768) if GPU else (2, 32, 64)
TAGS = 16
RATE = 3e-4

parser = argparse.ArgumentParser()
parser.add_argument("--inner", type=int, default=3072)
parser.add_argument("--numbers", choices=("short", "full"), default="short")
parser.add_argument("--accumulate", type=int, default=2)
parser.add_argument("--keep", type=int, default=3, help="checkpoints")
args = parser.parse_args()

torch.manual_seed(0)
torch.set_float32_matmul_precision("high")
stack = [Layer(WIDTH, args.inner) for _ in range(3)]
model = nn.Sequential(nn.Embedding(WORDS, WIDTH), *stack, nn.Linear(WIDTH, TAGS)).to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters(), lr=RATE, fused=True)
loader = torch.utils.data.DataLoader(Sentences(LENGTH), batch_size=BATCH, pin_memory=GPU)
short = GPU and args.numbers == "short"

for count, words in enumerate(loader, 1):
    words = words.to(DEVICE, non_blocking=True)
    with torch.autocast(DEVICE, torch.bfloat16, enabled=short):
        loss = nn.functional.cross_entropy(model(words).flatten(0, 1), words.flatten() % TAGS)
    (loss / args.accumulate).backward()
    if count % args.accumulate == 0:
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
