"""The planted commits of causes.py, and the repositories that hold them."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

MODELS = Path(__file__).with_name("causes_models")


@dataclass(frozen=True)
class Plant:
    model: str
    name: str
    # The right first cause. Its right line is any that the plant adds.
    kind: str
    old: str
    new: str
    file: str = "train.py"
    needs_gpu: bool = False

    @property
    def branch(self) -> str:
        return f"{self.model}-{self.name}"


def _after(model: str, name: str, kind: str, line: str, *added: str, **options) -> Plant:
    """A plant that adds lines below `line`, as far indented."""
    source = (MODELS / model / options.get("file", "train.py")).read_text()
    (whole,) = [text for text in source.splitlines() if text.strip() == line]
    indent = whole[: len(whole) - len(whole.lstrip())]
    new = "\n".join([whole, *(indent + text for text in added)])
    return Plant(model, name, kind, whole, new, **options)


# fmt: off
PLANTS = [
    Plant("gpt", "autocast", "precision", "MIXED = GPU", "MIXED = False", needs_gpu=True),
    Plant("gpt", "attention", "unfused attention",
          "mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)",
          "future = torch.ones(length, length, dtype=torch.bool, device=x.device).triu(1)\n"
          "        scores = (q @ k.transpose(2, 3) / 8).masked_fill(future, -1e4)\n"
          "        mixed = scores.softmax(-1) @ v", "model.py"),
    Plant("gpt", "vocabulary", "tensor core shapes", "8192 if", "8191 if", needs_gpu=True),
    Plant("gpt", "wider", "more arithmetic", "4 * width", "12 * width", "model.py"),
    Plant("gpt", "checkpoint", "activation checkpointing", "x = block(x)",
          "x = torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False)", "model.py"),
    _after("gpt", "empty-cache", "empty_cache", "optimizer.zero_grad()",
           "torch.cuda.empty_cache()", needs_gpu=True),
    _after("gpt", "gradient-norms", "synchronization", "loss.backward()",
           "norms = [weight.grad.norm().item() for weight in model.parameters()]", needs_gpu=True),
    _after("convnet", "anomaly", "anomaly detection", "torch.backends.cudnn.benchmark = True",
           "torch.autograd.set_detect_anomaly(True)"),
    Plant("convnet", "no-workers", "data loading", "num_workers=4", "num_workers=0", "data.py"),
    _after("convnet", "noise", "data loading", "picture = np.ascontiguousarray(picture[:, ::-1])",
           "noise = self.dice.normal(size=(2, *picture.shape)).mean(0)",
           "picture = (picture + noise).clip(0, 255).astype(np.uint8)", file="data.py"),
    Plant("convnet", "contiguous", "layout", "self.convolution(x)",
          "self.convolution(x.contiguous())"),
    Plant("convnet", "channels-first", "layout", "pictures.permute(0, 3, 1, 2) / 255",
          "pictures.permute(0, 3, 1, 2).contiguous() / 255\n"
          "        model.to(memory_format=torch.contiguous_format)", needs_gpu=True),
    Plant("convnet", "deterministic", "cudnn algorithm", "benchmark = True",
          "deterministic = True", needs_gpu=True),
    Plant("convnet", "bigger-kernel", "more arithmetic", "3, padding=1, b", "5, padding=2, b"),
    Plant("ranker", "pageable", "copy",
          "[batch.pin_memory() if GPU else batch for batch in batches]", "batches", needs_gpu=True),
    Plant("ranker", "tf32", "precision", "allow_tf32 = True", "allow_tf32 = False", needs_gpu=True),
    Plant("ranker", "optimizer", "unfused optimizer", "fused=True", "foreach=False"),
    _after("ranker", "collect", "garbage collection", "optimizer.step()", "gc.collect()"),
    Plant("ranker", "tenth-step", "slow python", '"users": len(users)', '"users": users'),
    _after("ranker", "python-loop", "slow python", "optimizer.step()",
           "for user in users[:60_000]:", '    user["seen"] = (user["seen"] + step) % 7'),
    Plant("ranker", "on-the-cpu", "cpu work", "nn.functional.normalize(features)",
          "nn.functional.normalize(features.cpu().tanh().cumsum(1)).to(DEVICE)", needs_gpu=True),
    _after("ranker", "print", "synchronization",
           "loss = nn.functional.mse_loss(model(features), targets)",
           "print(step, loss, features[:8, :8])", needs_gpu=True),
    _after("compiled", "graph-break", "graph break", "y = layer(x)", 'log.debug("layer done")'),
    Plant("compiled", "recompile", "recompilation", 's, "train")', 's, f"train {step}")'),

    # The second set.
    Plant("segmenter", "deterministic", "cudnn algorithm", "false", "true", "config.json",
          needs_gpu=True),
    _after("segmenter", "no-cudnn", "cudnn algorithm",
           'torch.backends.cudnn.deterministic = config["repeatable"]',
           "torch.backends.cudnn.enabled = False", needs_gpu=True),
    _after("segmenter", "tf32", "precision",
           'torch.backends.cudnn.deterministic = config["repeatable"]',
           "torch.backends.cudnn.allow_tf32 = False", needs_gpu=True),
    Plant("segmenter", "wider", "more arithmetic", "64", "128", "config.json"),
    Plant("segmenter", "upload", "slow python", "1000", "10", "config.json"),
    Plant("segmenter", "floats", "copy", "part in (tiles, masks)]",
          "part in (tiles.float(), masks)]", needs_gpu=True),
    _after("segmenter", "confusion", "cpu work", "self.optimizer.zero_grad()",
           "pairs = logits.argmax(1).cpu().numpy() * CLASSES + masks.cpu().numpy()",
           "self.confusion = np.unique(pairs, return_counts=True)", needs_gpu=True),
    Plant("tagger", "weights", "unfused attention", ", need_weights=False", "", "layers.py"),
    Plant("tagger", "numbers", "precision", 'default="short"', 'default="full"', needs_gpu=True),
    Plant("tagger", "inner", "tensor core shapes", "3072", "3070", needs_gpu=True),
    _after("tagger", "assert", "synchronization", "normed = self.norm(x)",
           "assert all(weight.isfinite().all() for weight in self.parameters())",
           file="layers.py", needs_gpu=True),
    Plant("tagger", "counter", "recompilation", "        return x * torch.sigmoid(1.7 * x) + 0.1",
          "        self.calls += 1\n        return x * torch.sigmoid(1.7 * x) + 0.1", "layers.py"),
    Plant("tagger", "eager", "not compiled", "torch.compile(Gate())", "Gate()", "layers.py"),
    Plant("tagger", "tokenize", "data loading", "return self.ids[span]",
          "words = [word.lower().strip().title() for word in self.words[span] * 3]\n"
          "        return torch.tensor([word_id(word) for word in words])[: self.length]",
          "corpus.py"),
]
# What the harmless commit also changes, in the second set: a file, a text and its replacement.
DECOYS = {
    "segmenter": [
        ("config.json", '"fields"', '"meadows"'),
        ("config.json", '"epochs": 100', '"epochs": 120'),
        ("train.py", "return loss", "return loss.detach()"),
        ("train.py", "    Trainer(", '    print("batch size", BATCH, "on", DEVICE)\n    Trainer('),
    ],
    "tagger": [
        ("train.py", "default=3, ", "default=5, "),
        ("train.py", "parameters(), 1.0)", "parameters(), 0.5)"),
        ("corpus.py", "500_000", "600_000"),
    ],
}
# fmt: on


def build(model: str, folder: Path) -> None:
    """The branch `base`, a harmless commit on it, and a branch from there for each plant.

    The harmless commit changes and moves other lines, so the diff alone does not give one away.
    """
    shutil.copytree(MODELS / model, folder, ignore=shutil.ignore_patterns("__pycache__"))
    _git(folder, "init", "-q", "-b", "base")
    _commit(folder, "Train a model")
    _git(folder, "checkout", "-q", "-b", "main")
    _edit(folder / "train.py", "RATE = 3e-4", "# Chosen by a sweep.\nRATE = 2e-4")
    _edit(folder / "train.py", "manual_seed(0)", "manual_seed(1)")
    _edit(folder / "train.py", "import torch\n", "import torch\nimport torch.utils.checkpoint\n")
    for file, old, new in DECOYS.get(model, ()):
        _edit(folder / file, old, new)
    _commit(folder, "Lower the learning rate")
    for plant in PLANTS:
        if plant.model == model:
            _git(folder, "checkout", "-q", "-b", plant.branch, "main")
            _edit(folder / plant.file, plant.old, plant.new)
            _commit(folder, "Change the training")


def planted_lines(plant: Plant, folder: Path) -> set[int]:
    diff = _git(folder, "diff", "-U0", "main", plant.branch)
    hunks = re.findall(r"^@@ \S+ \+(\d+),?(\d*) @@", diff, re.MULTILINE)
    return {int(first) + n for first, count in hunks for n in range(int(count or 1))}


def _edit(path: Path, old: str, new: str) -> None:
    source = path.read_text()
    assert source.count(old) == 1, f"{old!r} is not once in {path}"
    path.write_text(source.replace(old, new))


def _commit(folder: Path, subject: str) -> None:
    _git(folder, "add", ".")
    _git(folder, "commit", "-q", "-m", subject)


def _git(folder: Path, *arguments: str) -> str:
    # Fixed names and dates give the same commits every time, so saved runs find theirs again.
    person = {"NAME": "Benchmark", "EMAIL": "b@pacekeeper.invalid", "DATE": "2026-01-01T00:00:00Z"}
    env = {f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in person.items()}
    env = {**os.environ, **env, "GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.check_output(["git", *arguments], cwd=folder, env=env, text=True)
