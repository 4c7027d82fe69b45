"""The step that finds B, given the coefficients."""

import numpy as np

from kinlasso.plugin import Floats, Ints, kernel


@kernel
def best_links(coef: Floats, groups: Ints, price: Floats, signed: bool, start: Floats, passes: int) -> Floats:
    """Find B, groups × giver × receiver, by coordinate descent from `start`. `coef` is tasks × features.

    Column t of B^g minimises ½‖w_t^g − Σ_s b_s·w_s^g‖² + Σ_s price_s·|b_s|, with b_t = 0, and b ≥ 0 unless
    `signed`. It gets `passes` passes, or fewer if the fit stops moving.
    """
    tasks = len(coef)
    links, gram, slope = start.copy(), np.empty((tasks, tasks)), np.empty(tasks)
    for g in range(len(links)):
        for s in range(tasks):
            for t in range(s + 1):
                total = 0.0
                for j in range(groups[g], groups[g + 1]):
                    total += coef[s, j] * coef[t, j]
                gram[s, t] = gram[t, s] = total
        for t in range(tasks):
            b = links[g, :, t]
            for s in range(tasks):
                slope[s] = gram[t, s]
            for s in range(tasks):
                if gram[s, s] == 0 or gram[t, t] == 0:
                    b[s] = 0.0
                for u in range(tasks if b[s] != 0 else 0):
                    slope[u] -= b[s] * gram[s, u]
            for _ in range(passes if gram[t, t] > 0 else 0):
                moved = 0.0
                for s in range(tasks):
                    if s == t or gram[s, s] == 0:
                        continue
                    aim = slope[s] + b[s] * gram[s, s]
                    new = (max(aim - price[s], 0.0) + signed * min(aim + price[s], 0.0)) / gram[s, s]
                    change, b[s] = new - b[s], new
                    moved += change * change * gram[s, s]
                    for u in range(tasks if change != 0 else 0):
                        slope[u] -= change * gram[s, u]
                if moved <= 1e-18 * gram[t, t]:
                    break
    return links
