import gc
import json
import tempfile

import torch
from torch import nn

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
BATCH, FEATURES, WIDTH = (4096, 2048, 2048) if GPU else (64, 2048, 128)
RATE = 3e-4


def make_batches():
    batches = [torch.randn(BATCH, FEATURES) for _ in range(4)]
    return [batch.pin_memory() if GPU else batch for batch in batches]


def make_model():
    layers = [nn.Linear(FEATURES, WIDTH)]
    for _ in range(12):
        layers += [nn.LayerNorm(WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH)]
    return nn.Sequential(*layers, nn.Linear(WIDTH, 8)).to(DEVICE)


def write_log(log, entries):
    log.seek(0)
    log.write(json.dumps(entries))
    log.flush()


def main(log):
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = True
    model, batches = make_model(), make_batches()
    optimizer = torch.optim.Adam(model.parameters(), lr=RATE, fused=True)
    targets = torch.randn(BATCH, 8, device=DEVICE)
    gc.freeze()
    users = [{"id": number, "seen": number % 7, "items": []} for number in range(100_000)]
    for step in range(5000):
        features = batches[step % len(batches)].to(DEVICE, non_blocking=True)
        features = nn.functional.normalize(features)
        loss = nn.functional.mse_loss(model(features), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            write_log(log, {"step": step, "users": len(users)})


with tempfile.TemporaryFile("w") as file:
    main(file)
