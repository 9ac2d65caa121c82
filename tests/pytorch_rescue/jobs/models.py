"""Ordinary models and loops, which know nothing of safe-train."""

import torch
import torch.nn.functional as F
from torch import nn


class Layer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width), nn.Dropout(0.1)
        )

    def forward(self, x):
        q, k, v = self.qkv(self.norm1(x)).unflatten(2, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(self.norm2(x))


class GPT(nn.Module):
    def __init__(self, width=32, depth=6, words=64):
        super().__init__()
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(128, width)
        self.layers = nn.ModuleList(Layer(width) for _ in range(depth))
        self.head = nn.Linear(width, words)

    def forward(self, tokens):
        x = self.words(tokens) + self.places(torch.arange(tokens.shape[1], device=tokens.device))
        for layer in self.layers:
            x = layer(x)
        return self.head(x).transpose(1, 2)


def convolutions(a, b, count=3):
    stages = [
        (nn.Conv2d(b if n else a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU(True)) for n in range(count)
    ]
    return nn.Sequential(*(layer for stage in stages for layer in stage))


class UNet(nn.Module):
    def __init__(self, w=16, depth=3):
        super().__init__()
        self.down = nn.ModuleList(convolutions(a, b, depth) for a, b in [(3, w), (w, 2 * w), (2 * w, 4 * w)])
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in (2 * w, w))
        self.up = nn.ModuleList(convolutions(2 * n, n, depth) for n in (2 * w, w))
        self.head = nn.Conv2d(w, 2, 1)

    def forward(self, x):
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = F.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for grow, block in zip(self.grow, self.up):  # noqa: B905 (gpu-check may run on Python 3.9)
            x = block(torch.cat([grow(x), skips.pop()], 1))
        return self.head(x)


def row(depth, width=32):
    return nn.Sequential(
        *(layer for _ in range(depth) for layer in (nn.Linear(width, width), nn.Tanh()))
    ).cuda()


def tokens(count=16, length=64, words=64):
    return torch.randint(words, (2, count, length), device="cuda")


def images(count=16, side=32):
    return torch.randn(count, 3, side, side, device="cuda"), torch.randint(
        2, (count, side, side), device="cuda"
    )


def rows(mib, width=32):
    """A batch for `row`, of which each layer saves so much."""
    count = int(mib * 2**18) // width
    return torch.randn(count, width, device="cuda"), torch.randint(width, (count,), device="cuda")


def train(model, batch, steps=3, optimiser=None):
    optimiser = optimiser or torch.optim.Adam(model.cuda().parameters(), 1e-3)
    for _ in range(steps):
        x, y = batch()
        optimiser.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimiser.step()
    return model
