"""Ordinary jobs that need more than a card of 100 MiB, each in another way."""

import copy
import io
import itertools
import os
import random
import threading
from pathlib import Path

import forks
import numpy as np
import torch
import torch.nn.functional as F
from models import GPT, UNet, images, row, rows, tokens, train
from torch import nn
from torch.utils.checkpoint import checkpoint


def gpt():
    return train(GPT(), lambda: tokens(192, 64), 4)


def unet():
    return train(UNet(), lambda: images(32, 64), 4)


def autocast():
    model, scaler = row(12, 8), torch.amp.GradScaler(init_scale=16)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    for _ in range(3):
        x, _ = rows(16, 8)
        optimiser.zero_grad()
        with torch.autocast("cuda"):
            loss = model(x).float().square().mean()
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
    return model


def logits():
    return train(GPT(depth=1, words=70_000, width=8), lambda: tokens(1, 128, 70_000), 7)


class Adapted(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(1024, 1024).requires_grad_(False)
        self.adapter = nn.Sequential(nn.Linear(1024, 4), nn.Linear(4, 1024))

    def forward(self, x):
        return x + torch.tanh(self.frozen(x) + self.adapter(x))


def frozen_weights():
    model = nn.Sequential(*(Adapted() for _ in range(32))).cuda()
    optimiser = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad])
    return train(model, lambda: rows(1 / 32, 1024), 6, optimiser)


class Averaging(torch.optim.Optimizer):
    def __init__(self, weights):
        super().__init__(weights, {})

    @torch.no_grad()
    def step(self):
        for weight in self.param_groups[0]["params"]:
            past = self.state[weight].setdefault("past", {"all": []})["all"]
            past += [torch.zeros_like(weight) for _ in range(4 - len(past))]
            for number, each in enumerate(past):
                weight.sub_(each.lerp_(weight.grad, 0.5**number), alpha=0.01)


def own_optimiser():
    model = row(24, 512)
    return train(model, lambda: rows(1 / 8, 512), 5, Averaging(model.parameters()))


def state_is_read_and_written():
    model = row(28, 512)
    optimiser = torch.optim.Adam(model.parameters())
    train(model, lambda: rows(1 / 8, 512), 1, optimiser)
    views = [state["exp_avg_sq"][:100] for state in optimiser.state.values()]
    snapshots = []
    for _ in range(3):
        train(model, lambda: rows(1 / 8, 512), 1, optimiser)
        snapshots.append(optimiser.state[model[0].weight]["exp_avg"].cpu())
        for view, state in zip(views, optimiser.state.values(), strict=True):
            view.fill_(state["exp_avg_sq"].mean())
    kept = [copy.deepcopy(state)["exp_avg"].device for state in optimiser.state_dict()["state"].values()]
    return model, snapshots, kept


def second_model():
    model = train(row(4), lambda: rows(4))
    judge = row(28, 1024).eval()
    with torch.no_grad():
        score = judge(rows(1 / 32, 1024)[0]).mean()
    del judge
    return train(model, lambda: rows(4)), score


def growing_parameters():
    points = {name: nn.Parameter(torch.randn(40_000, 8, device="cuda")) for name in "abcdefgh"}
    optimiser = torch.optim.Adam([{"params": [value], "name": name} for name, value in points.items()])
    for step in range(1, 12):
        sum(each.sigmoid().mean() for each in points.values()).backward()
        for group in optimiser.param_groups if step % 3 == 0 else ():
            old = group["params"][0]
            more, state = old.detach()[::2], optimiser.state.pop(old)
            for key in "exp_avg", "exp_avg_sq":
                state[key] = torch.cat([state[key], torch.zeros_like(more)])
            group["params"][0] = points[group["name"]] = nn.Parameter(torch.cat([old.detach(), more]))
            optimiser.state[group["params"][0]] = state
        optimiser.step()
        optimiser.zero_grad()
    return points


def keeps_what_it_loaded():
    model, file = row(20, 512), io.BytesIO()
    optimiser = torch.optim.AdamW(model.parameters())
    train(model, lambda: rows(1 / 8, 512), 1, optimiser)
    torch.save([model.state_dict(), optimiser.state_dict()], file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    model.load_state_dict(loaded[0])
    optimiser.load_state_dict(loaded[1])
    return train(model, lambda: rows(1 / 8, 512), 3, optimiser), loaded[0]


def own_checkpoints():
    layers = [row(1, 16) for _ in range(36)]
    for number, layer in enumerate(layers):
        layer.forward = lambda x, f=layer.forward, n=number: checkpoint(f, x, use_reentrant=n % 6 == 1)
    return train(nn.Sequential(*layers), lambda: rows(4, 16), 5)


def in_place_after_instance_norm():
    stages = [(nn.Conv2d(3, 3, 1), nn.InstanceNorm2d(3, affine=True), nn.ReLU(True)) for _ in range(24)]
    return train(nn.Sequential(*itertools.chain(*stages)), lambda: images(16, 128), 5)


def compiled():
    model = row(3).append(row(3))
    train(torch.compile(model, backend="aot_eager"), lambda: rows(16))
    return model


def two_threads():
    models, batch = [row(10), row(10)], rows(6)
    threads = [threading.Thread(target=train, args=(model, lambda: batch, 4)) for model in models]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return models


def neighbour():
    """Another program takes most of the card while the job has given its cache back."""
    model, cards = train(row(6), lambda: rows(5)), Path(os.environ["SIMGPU_DIR"], "cards")
    torch.cuda.empty_cache()
    before = cards.read_text()
    cards.write_text(before.replace(" 0 ", " 60 ", 1))
    try:
        return train(model, lambda: rows(5))
    finally:
        cards.write_text(before)


def late_long_batch():
    sizes = iter([1, 0.5] * 40 + [12, 1, 12, 1])
    return train(row(10), lambda: rows(next(sizes)), 84)


def many_steps():
    return train(row(40), lambda: rows(3), 12)


def data_set_on_the_card():
    """Each batch is a view of it."""
    data, labels = (each.split(8192) for each in rows(160))
    return train(row(8), iter(zip(data, labels, strict=True)).__next__, 4)


def gan():
    """Two optimisers, spectral norm, layers that write to their input, and a gradient penalty."""
    making = [nn.Sequential(nn.LeakyReLU(0.2, True), nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8)) for _ in range(4)]
    judging = [nn.Sequential(nn.utils.spectral_norm(nn.Conv2d(8, 8, 1)), nn.SiLU()) for _ in range(4)]
    maker = nn.Sequential(nn.Conv2d(3, 8, 1), *making, nn.Conv2d(8, 3, 1)).cuda()
    critic = nn.Sequential(nn.Conv2d(3, 8, 1), *judging, nn.Conv2d(8, 1, 1)).cuda()
    a, b = torch.optim.Adam(maker.parameters()), torch.optim.Adam(critic.parameters())
    for _ in range(3):
        real, fake = images(16, 64)[0], maker(images(16, 64)[0])
        mixed = (real + fake.detach()).div(2).requires_grad_()
        (slope,) = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
        penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
        b.zero_grad()
        (critic(fake.detach()).mean() - critic(real).mean() + penalty).backward()
        b.step()
        a.zero_grad()
        critic(fake).mean().neg().backward()
        a.step()
    return maker, critic


def with_hook(hook, steps=4):
    """A row whose every layer has it."""
    model = row(24)
    for layer in model:
        layer.register_forward_hook(lambda layer, given, out: hook(layer, given[0], out))
    return train(model, lambda: rows(3), steps)


def side_effects():
    """Counters, Python's and the card's random numbers, and noise from a NumPy buffer that is used again."""
    calls, buffer, draws = itertools.count(), np.empty(32, "float32"), np.random.default_rng(0)

    def hook(layer, given, out):
        draws.standard_normal(dtype="float32", out=buffer)
        if isinstance(layer, nn.Linear):
            noisy = out * (random.random() + next(calls) / 100) + torch.from_numpy(buffer).cuda()
            return F.dropout(noisy, 0.1)
        return None

    return with_hook(hook), next(calls), torch.cuda.get_rng_state()


def data_is_swapped():
    """As binary networks do. A Tanh has saved what it made, and a Linear what it took."""

    def hook(layer, given, out):
        if isinstance(layer, nn.Linear):
            given.data = given.data.sign()

    return with_hook(hook)


def data_is_written():
    """Autograd does not notice, and reads the new numbers in the backward pass."""

    def hook(layer, given, out):
        if isinstance(layer, nn.Linear):
            given.data.mul_(0.5)
            layer.weight.data.mul_(0.99)

    return with_hook(hook)


def uses_torch_func():
    def hook(layer, given, out):
        return out + torch.func.grad(lambda x: x.sin().sum())(out[0].detach())

    model = row(40)
    model[0].register_forward_hook(lambda layer, given, out: hook(layer, given, out))
    return train(model, lambda: rows(3))


def evaluation():
    model = train(row(4), lambda: rows(2)).eval()
    with torch.no_grad():
        scores = model(rows(48)[0]).mean(0)
    return train(model.train(), lambda: rows(2), 4), scores


def under_a_general_handler():
    try:
        return train(row(40), lambda: rows(3))
    except Exception:
        return None


if __name__ == "__main__":
    forks.main(globals())
