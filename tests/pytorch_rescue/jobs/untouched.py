"""Jobs that must go just as they would bare: healthy ones, and those that handle their own lack of memory."""

import contextlib
import traceback
import warnings

import pool
import torch
from models import GPT, tokens, train
from torch import nn

warnings.filterwarnings("ignore", ".*nested tensors is in prototype")


def step(count):
    train(GPT(depth=3), [tokens(count)])
    return count


def hand_written():
    pool.limit(3000)
    for count in (32, 16, 8, 4, 2):
        try:
            return step(count)
        except RuntimeError as error:
            if "out of memory" not in str(error):
                raise
    return None


def as_ultralytics_does():
    pool.limit(3000)
    count, tries = 16, 0
    while True:
        for _ in range(1):
            try:
                step(count)
            except RuntimeError as error:
                if "out of memory" not in str(error).lower():
                    raise
                if tries >= 3:
                    raise
                count, tries = count // 2, tries + 1
                break
        else:
            return count


def skips_an_evaluation():
    model = GPT(depth=2).eval()
    pool.limit(1500)
    with contextlib.suppress(torch.cuda.OutOfMemoryError), torch.no_grad():
        return model(tokens(64)[0])
    return "skipped"


def accelerate():
    from accelerate.utils import find_executable_batch_size

    pool.limit(3000)
    return find_executable_batch_size(step, 8)()


def optuna():
    import optuna

    optuna.logging.set_verbosity(optuna.logging.CRITICAL)
    pool.limit(3000)
    study = optuna.create_study()
    study.optimize(lambda trial: step([2, 8][trial.number]), 2, catch=(torch.cuda.OutOfMemoryError,))
    return [trial.state.name for trial in study.trials]


def transforms():
    """While the guard is on."""
    model = nn.Sequential(nn.Linear(5, 5), nn.Tanh(), nn.Linear(5, 3))
    x = torch.randn(4, 5)
    train(model, [(x, torch.tensor([0, 1, 2, 0]))])
    with torch.autograd.forward_ad.dual_level():
        tangent = torch.autograd.forward_ad.unpack_dual(model(torch.autograd.forward_ad.make_dual(x, x)))[1]
    return [
        torch.func.vmap(torch.func.jacrev(model))(x),
        torch.func.hessian(lambda x: model(x).sum())(x[0]),
        torch.func.functionalize(lambda x: x.clone().add_(1))(x),
        torch.autograd.functional.jacobian(model, x, vectorize=True),
        torch.jit.trace(model, x)(x),
        tangent,
        torch.fft.ifft(torch.fft.fft(x).conj()).real,
        torch.sparse.mm(x.to_sparse(), x.T),
        torch.nested.nested_tensor([x, x[:2]]).relu().to_padded_tensor(0),
        torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,)),
    ]


def own_error():
    try:
        nn.Linear(5, 5)(torch.ones(2, 3))
    except RuntimeError as error:
        return str(error), traceback.extract_tb(error.__traceback__)[-1].line
    return None


def marked_for_the_compiler():
    """A library's function that the job never calls."""
    torch.compile(lambda x: x + 1, backend="eager")
    return step(2)


if __name__ == "__main__":
    pool.main(globals())
