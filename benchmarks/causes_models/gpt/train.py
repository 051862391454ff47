import torch
from model import Gpt
from torch.nn import functional as F

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
BATCH, LENGTH, WIDTH = (16, 768, 768) if GPU else (2, 256, 64)
VOCABULARY = 8192 if GPU else 256
MIXED = GPU
RATE = 3e-4

torch.manual_seed(0)
torch.set_float32_matmul_precision("high")
model = Gpt(VOCABULARY, LENGTH, WIDTH, depth=4).to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters(), lr=RATE, fused=True)
text = torch.randint(VOCABULARY, (64, BATCH, LENGTH + 1), device=DEVICE)
history = []

for step in range(5000):
    tokens = text[step % len(text)]
    with torch.autocast(DEVICE, torch.bfloat16, enabled=MIXED):
        logits = model(tokens[:, :-1])
        loss = F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    history.append(loss.detach())
