"""Trainings that must end at the same bits in less memory."""

import itertools
import random

import pool
import torch
import torch.nn.functional as F
from models import GPT, UNet, convolutions, images, tokens, train
from torch import nn
from torch.utils.checkpoint import checkpoint


def several(batch, count=3):
    return (batch() for _ in range(count))


def unet():
    return train(UNet(), several(images))


def gpt():
    return train(GPT(), several(tokens))


def gan():
    """Two optimisers, spectral norm, blocks that write to their input, and a gradient penalty."""

    def conv():
        return nn.Conv2d(16, 16, 3, padding=1)

    making = [nn.Sequential(nn.LeakyReLU(0.2, True), conv(), nn.BatchNorm2d(16)) for _ in range(4)]
    judging = [nn.Sequential(nn.utils.spectral_norm(conv()), nn.BatchNorm2d(16), nn.SiLU()) for _ in range(4)]
    maker = nn.Sequential(nn.Conv2d(3, 16, 1), *making, nn.Conv2d(16, 3, 1))
    critic = nn.Sequential(nn.Conv2d(3, 16, 1), *judging, nn.Conv2d(16, 1, 1))
    a, b = torch.optim.Adam(maker.parameters()), torch.optim.Adam(critic.parameters())
    for _ in range(3):
        real, fake = torch.randn(8, 3, 16, 16), maker(torch.randn(8, 3, 16, 16))
        mixed = (real + fake.detach()).div(2).requires_grad_()
        (slope,) = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
        penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
        b.zero_grad()
        (critic(fake.detach()).mean() - critic(real).mean() + penalty).backward()
        b.step()
        a.zero_grad()
        critic(fake).mean().neg().backward()
        a.step()
    return maker.state_dict(), critic.state_dict()


def autocast():
    model, scaler = GPT(), torch.amp.GradScaler("cpu")
    optimiser = torch.optim.AdamW(model.parameters(), foreach=True)
    for x, y in several(lambda: tokens(8, 32)):
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            loss = F.cross_entropy(model(x), y)
        scaler.scale(loss).backward()
        scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        scaler.step(optimiser)
        scaler.update()
    return model.state_dict()


def late_long_batch():
    return train(GPT(depth=4), (tokens(16, length) for length in [8, 4] * 13 + [96, 8]))


def recurrent():
    """PyTorch's own attention and LSTM, which take other kernels under a dispatch mode."""
    body = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 64), 3, enable_nested_tensor=False)
    model = nn.ModuleList([body, nn.LSTM(32, 8)])
    optimiser = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    for _ in range(3):
        optimiser.zero_grad()
        model[1](body(torch.randn(32, 16, 32)))[0].square().mean().backward()
        optimiser.step()
    return model.state_dict()


def side_effects():
    """Hooks that collect features and count calls, and Python's own random numbers."""
    model, seen, calls = GPT(), [], itertools.count()
    for layer in model.layers:
        layer.norm2.register_forward_hook(lambda _, given, out: seen.append(out.square().mean()))
        layer.out.register_forward_hook(lambda _, given, out: out * (random.random() + next(calls) / 20))
    optimiser = torch.optim.Adam(model.parameters())
    for x, y in several(tokens):
        optimiser.zero_grad()
        (F.cross_entropy(model(x), y) + sum(seen)).backward()
        seen.clear()
        optimiser.step()
    return model.state_dict(), next(calls)


def own_checkpoints():
    model = GPT()
    for layer, reentrant in zip(model.layers[1:3], (True, False), strict=True):
        layer.forward = lambda x, f=layer.forward, r=reentrant: checkpoint(f, x, use_reentrant=r)
    return train(model, several(tokens))


def swapped_data():
    """As binary networks do. The backward pass then reads the new numbers."""

    class Swapping(GPT):
        def forward(self, given):
            x = self.words(given)
            early = x.sin()
            for layer in self.layers:
                early = layer(early)
            x.data = x.data.sign()
            return self.head(early).transpose(1, 2)

    return train(Swapping(), several(tokens))


def row_of_layers():
    return train(nn.Sequential(convolutions(3, 16, 12), nn.Conv2d(16, 2, 1)), several(lambda: images(8)))


def changed_before_backward():
    """The weights move between the two passes, in a way that autograd does not notice."""
    model = GPT()
    for x, y in several(tokens):
        loss = F.cross_entropy(model(x), y)
        for weight in model.parameters():
            weight.data.mul_(0.99)
        loss.backward()
    return [weight.grad for weight in model.parameters()]


def unseen_kernel():
    """One block writes to its activations behind PyTorch's back, as a Triton kernel may."""

    def negate(_, given, out):
        out.detach().numpy()[...] *= -1

    model = GPT()
    model.layers[2].mlp[0].register_forward_hook(negate)
    return train(model, several(tokens))


def heavy_optimiser():
    """Nearly all of the memory is weights, gradients and Adam's state."""
    model = nn.Sequential(*(nn.Linear(128, 128) for _ in range(24)))
    optimiser = torch.optim.AdamW(model.parameters(), foreach=True)
    train(model, several(lambda: (torch.randn(4, 128), torch.randint(9, (4,))), 4), optimiser)
    pool.limit(0)
    return model.state_dict(), [each["exp_avg"] * 1 for each in optimiser.state.values()]


if __name__ == "__main__":
    pool.main(globals())
