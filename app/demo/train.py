"""Train a small transformer to count."""

import torch
from torch import Tensor, nn
from torch.nn import functional

CUDA = torch.cuda.is_available()
DEVICE = "cuda" if CUDA else "cpu"
LARGE = CUDA and torch.cuda.get_device_properties(0).total_memory > 30e9
VOCABULARY, HEADS = 128, 8
WIDTH, LAYERS, LENGTH = (512, 4, 1024) if CUDA else (16, 1, 320)
BATCH_SIZE = 32 if LARGE else 4 if CUDA else 1
LEARNING_RATE = 1e-3
STEPS = 2000
LOG_EVERY = 500


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(query, key, value, is_causal=True)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.feed = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        heads = self.project(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.merge(attend(*heads).transpose(1, 2).flatten(2))
        output: Tensor = x + self.feed(x)
        return output


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        x: Tensor = self.embed(tokens)
        for block in self.blocks:
            x = block(x)
        logits: Tensor = self.head(x)
        return logits


def next_batch() -> tuple[Tensor, Tensor]:
    starts = torch.randint(VOCABULARY, (BATCH_SIZE, 1), device=DEVICE)
    tokens = (starts + torch.arange(LENGTH + 1, device=DEVICE)) % VOCABULARY
    return tokens[:, :-1], tokens[:, 1:]


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = Model().to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE, weight_decay=0.01)
    half = CUDA and torch.cuda.get_device_capability() >= (8, 0)
    for step in range(1, STEPS + 1):
        tokens, targets = next_batch()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=half):
            loss = functional.cross_entropy(model(tokens).flatten(0, 1), targets.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % LOG_EVERY == 0:
            print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
