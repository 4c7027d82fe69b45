"""A Cholesky factor UᵀU that gains and loses one variable at a time, each in O(k²).

U is the upper triangle of `factor[:k, :k]`. Its diagonal is stored as reciprocals, so solves never divide.
"""

import math

from kinlasso.plugin import Floats
from kinlasso_plugins.solvers.linalg.vectors import add, allocation_free, dot

RIDGE = 1e-12
"""The diagonal grows by this share. Where columns are dependent, a Newton step then runs far along
their null direction, until a coefficient reaches zero and the rest are independent again."""


@allocation_free
def forward(factor: Floats, k: int, x: Floats) -> None:
    """Overwrite x[:k] with U⁻ᵀx."""
    for i in range(k):
        x[i] *= factor[i, i]
        add(x[i + 1 : k], -x[i], factor[i, i + 1 : k])


@allocation_free
def solve(factor: Floats, k: int, x: Floats) -> None:
    """Overwrite x[:k] with (UᵀU)⁻¹x."""
    forward(factor, k, x)
    for i in range(k - 1, -1, -1):
        x[i] = (x[i] - dot(factor[i, i + 1 : k], x[i + 1 : k])) * factor[i, i]


@allocation_free
def append(factor: Floats, k: int, column: Floats, diagonal: float) -> None:
    """Add a variable whose products with the k others are `column`, which is overwritten."""
    forward(factor, k, column)
    for i in range(k):
        factor[i, k] = column[i]
    pivot = max(diagonal - dot(column[:k], column), 0.0) + RIDGE * diagonal
    factor[k, k] = 1.0 / math.sqrt(pivot)


@allocation_free
def remove(factor: Floats, k: int, position: int, spare: Floats) -> None:
    """Take out one of k variables. Givens rotations fold its row into the rows below, which move up."""
    for i in range(position + 1):
        row = factor[i, position:k]
        target = row if i < position else spare[position:k]
        for j in range(len(row) - 1):
            target[j] = row[j + 1]
    for i in range(position, k - 1):
        diagonal = 1.0 / factor[i + 1, i + 1]
        factor[i, i] = 1.0 / math.sqrt(diagonal * diagonal + spare[i] * spare[i])
        cosine, sine = diagonal * factor[i, i], spare[i] * factor[i, i]
        row, below, rest = factor[i, i + 1 : k - 1], factor[i + 1, i + 2 : k], spare[i + 1 : k - 1]
        for j in range(len(row)):
            row[j] = cosine * below[j] + sine * rest[j]
            rest[j] = cosine * rest[j] - sine * below[j]
