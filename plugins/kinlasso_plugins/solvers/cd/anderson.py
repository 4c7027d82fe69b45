"""Anderson acceleration: the mix of an iteration's last few results whose steps cancel best."""

from typing import NamedTuple

from kinlasso.plugin import Floats
from kinlasso_plugins.solvers.cd import cholesky
from kinlasso_plugins.solvers.linalg.vectors import add, allocation_free, dot

MEMORY = 8


class History(NamedTuple):
    """Ring buffers of the last `MEMORY` results and steps, with work space."""

    results: Floats
    steps: Floats
    products: Floats
    """These are the inner products of the steps with each other."""
    factor: Floats
    shares: Floats


@allocation_free
def extrapolate(history: History, count: int, size: int, mix: Floats) -> None:
    """Fill `mix`, after the `count`-th result and its step, of length `size`, have been put in the rings."""
    newest, kept, shares = (count - 1) % MEMORY, min(count, MEMORY), history.shares
    for i in range(kept):
        product = dot(history.steps[newest, :size], history.steps[i])
        history.products[i, newest] = history.products[newest, i] = product
    for i in range(kept):
        for j in range(i):
            shares[j] = history.products[i, j]
        cholesky.append(history.factor, i, shares, history.products[i, i])
    for i in range(kept):
        shares[i] = 1.0
    cholesky.solve(history.factor, kept, shares)
    total = 0.0
    for i in range(kept):
        total += shares[i]
    for j in range(len(mix)):
        mix[j] = 0.0
    for i in range(kept):
        add(mix, shares[i] / total, history.results[i])
