"""Scaled conjugate gradient (Møller, Neural Networks 6:525-533, 1993).

It needs no line search: the curvature along p comes from one more gradient, and lam damps the step
wherever the quadratic model has proved poor.
"""

import math
from collections.abc import Callable, Iterator
from itertools import count

import torch
from torch import Tensor


def scaled_conjugate_gradient(loss: Callable[[Tensor], Tensor], w: Tensor) -> Iterator[Tensor]:
    """The position after each iteration, until the gradient vanishes."""

    def evaluate(at: Tensor) -> tuple[float, Tensor]:
        at = at.detach().requires_grad_()
        value = loss(at)
        return value.item(), torch.autograd.grad(value, at)[0]

    # The difference of two float32 gradients is mostly rounding unless they lie further apart.
    sigma = 5e-5 if w.dtype == torch.float64 else 1e-2
    E, gradient = evaluate(w)
    p = r = -gradient
    lam, moved = 5e-7, True
    for iteration in count(1):
        pp, m = float(p @ p), float(p @ r)
        if float(r.norm()) < 1e-8 or m == 0:
            return
        if moved:
            e = sigma / pp**0.5
            c = float(p @ (evaluate(w + e * p)[1] + r)) / e
        d = c + lam * pp
        if d <= 0:
            lam = -2 * c / pp + 1e-15
            d = c + lam * pp
        trial = w + m / d * p
        trial_E, gradient = evaluate(trial)
        Q = 2 * d * (E - trial_E) / m**2 if math.isfinite(trial_E) else -1
        if Q < 0.25:
            lam += d * (1 - Q) / pp
        if Q >= 0.75:
            lam /= 4
        if moved := Q >= 0:
            r2 = -gradient
            p = r2 if iteration % len(w) == 0 else r2 + p * (float(r2 @ (r2 - r)) / m)
            w, E, r = trial, trial_E, r2
        yield w
