"""The array functions as SciPy, NumPy, PyTorch and JAX compute them.

Each table maps our name to a function of the same arguments, on the library's own arrays.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
from scipy import special

import fastlogit
from fastlogit._demo import vectorised

from .case import COPY

BINARY = "binary_cross_entropy_with_logits"


@cache
def _scipy():
    def cross_entropy(x, y, class_weight=None):
        logs = special.log_softmax(x, -1)
        if y.ndim == 2:
            return -np.vdot(logs, y) / len(y)
        weights = None if class_weight is None else class_weight[y]
        return -np.average(logs[np.arange(len(y)), y], weights=weights)

    def cross_entropy_and_grad(x, y):
        gradient, truth = vectorised.softmax(x), (np.arange(len(y)), y)
        loss = -np.log(gradient[truth]).mean()
        gradient[truth] -= 1
        gradient /= len(y)
        return loss, gradient

    def binary(x, y):
        return np.mean(np.maximum(x, 0) - x * y + np.log1p(np.exp(-abs(x))))

    return {
        "softmax": special.softmax,
        "log_softmax": special.log_softmax,
        "logsumexp": special.logsumexp,
        "sigmoid": special.expit,
        "log_sigmoid": special.log_expit,
        "logit": special.logit,
        "cross_entropy": cross_entropy,
        "cross_entropy_and_grad": cross_entropy_and_grad,
        BINARY: binary,
        f"{BINARY}_and_grad": lambda x, y: (binary(x, y), (special.expit(x) - y) / x.size),
    }


@cache
def _torch():
    import torch
    from torch.nn import functional

    def and_grad(loss):
        def both(x, y):
            x = x.detach().requires_grad_()
            value = loss(x, y)
            return value.detach(), *torch.autograd.grad(value, x)

        return both

    def loss_and_grad(X, y, coef, intercept):
        parameters = [array.detach().requires_grad_() for array in (coef, intercept)]
        loss = functional.cross_entropy(functional.linear(X, *parameters), y)
        return loss.detach(), *torch.autograd.grad(loss, parameters)

    def by_hand(X, y, coef, intercept):
        """Without autograd, and with classes first, where a softmax over few is vectorised."""
        logs = torch.addmm(intercept[:, None], coef, X.T).log_softmax(0)
        picked = logs.gather(0, y[None])
        residuals = logs.exp_().scatter_(0, y[None], picked.expm1())
        return -picked.mean(), residuals @ X / len(y), residuals.mean(1)

    return {
        "softmax": torch.softmax,
        "log_softmax": torch.log_softmax,
        "logsumexp": torch.logsumexp,
        "sigmoid": torch.sigmoid,
        "log_sigmoid": functional.logsigmoid,
        "logit": torch.logit,
        "cross_entropy": functional.cross_entropy,
        "cross_entropy_and_grad": and_grad(functional.cross_entropy),
        BINARY: functional.binary_cross_entropy_with_logits,
        f"{BINARY}_and_grad": and_grad(functional.binary_cross_entropy_with_logits),
        "loss_and_grad": loss_and_grad,
        "by_hand": by_hand,
    }


@cache
def _jax():
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    # Handing each call to another thread costs more than a small call does.
    jax.config.update("jax_cpu_enable_async_dispatch", False)

    def cross_entropy(x, y, class_weight=None):
        if y.ndim == 2:
            return -(jax.nn.log_softmax(x) * y).sum() / len(y)
        losses = jax.nn.logsumexp(x, -1) - jnp.take_along_axis(x, y[:, None], -1)[:, 0]
        return jnp.average(losses, weights=None if class_weight is None else class_weight[y])

    def binary(x, y):
        return jnp.mean(jax.nn.softplus(x) - x * y)

    def loss_and_grad(X, y, *parameters):
        loss, gradients = jax.value_and_grad(lambda w, b: cross_entropy(X @ w.T + b, y), (0, 1))(*parameters)
        return loss, *gradients

    return {
        "softmax": jax.nn.softmax,
        "log_softmax": jax.nn.log_softmax,
        "logsumexp": jax.nn.logsumexp,
        "sigmoid": jax.nn.sigmoid,
        "log_sigmoid": jax.nn.log_sigmoid,
        "logit": jax.scipy.special.logit,
        "cross_entropy": cross_entropy,
        "cross_entropy_and_grad": jax.value_and_grad(cross_entropy),
        BINARY: binary,
        f"{BINARY}_and_grad": jax.value_and_grad(binary),
        "loss_and_grad": loss_and_grad,
    }


def on_torch(function, arrays, *constants):
    import torch

    # Copies, for PyTorch's own alignment. None requires a gradient, so as under no_grad no graph is built.
    return partial(_torch()[function], *map(torch.tensor, arrays), *constants)


def on_jax(function, arrays, *constants):
    import jax

    formula = _jax()[function]
    compiled = jax.jit(lambda *inputs: formula(*inputs, *constants))
    inputs = [jax.numpy.array(array) for array in arrays]
    if function.endswith("and_grad"):
        return lambda: jax.block_until_ready(compiled(*inputs))
    return lambda: compiled(*inputs).block_until_ready()


def on_scipy(function, arrays, *constants):
    return partial(_scipy()[function], *arrays, *constants)


def array_peers(function, arrays, *constants):
    libraries = {"PyTorch": on_torch, "JAX": on_jax, "SciPy": on_scipy}
    return {name: partial(on, function, arrays, *constants) for name, on in libraries.items()}


@cache
def _pool():
    return ThreadPoolExecutor()


def memory_bound(x):
    """A copy into a new array, shared among our number of threads where that is faster."""

    def prepare():
        flat, threads = x.ravel("K"), fastlogit.get_num_threads()
        step = -(-flat.size // threads)

        def copy():
            out = np.empty_like(flat)
            others = [
                _pool().submit(np.copyto, out[start : start + step], flat[start : start + step])
                for start in range(step, flat.size, step)
            ]
            out[:step] = flat[:step]
            for other in others:
                other.result()
            return out

        return copy if x.nbytes > 2e6 else flat.copy

    return {COPY: prepare}
