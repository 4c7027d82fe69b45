"""The error that `tol` bounds, by which every built-in solver stops.

With f the smooth part (the loss and the pull), v = w − centre and z = −s·∇f(w), the duality gap is

    [L(η) + L*(s·∇L) − s·∇L·η] + (1 − s)²·pull + Σ_blocks [P(v) + P*(z) − z·v]

where s ≤ 1 is the largest scale at which P*(z) is finite. For least squares the first two terms are
(1 − s)²·f. For a loss without a conjugate, the first is replaced by its upper bound (1 − s)·L(η). No scale
makes z feasible for an unpenalised coefficient, so `coordinates` estimates its term, and that of a
coefficient on the bound w ≥ 0. The estimate is 0 at the solution, but it is too low if unpenalised features
are nearly collinear. Where the penalty is not convex or has no conjugate, the error is the distance to the
subdifferential. Either is divided by its `normaliser`.
"""
