"""The race on a GPU, in a warm process: wlogit against the usual GPU method, as one table.

The usual method is cuML's: two matrix products for each evaluation, and L-BFGS with memory 5. It is written here in
PyTorch, and is stopped at the first evaluation within 1e-6 of the optimum, which no real stopping rule could better.
scikit-learn's lbfgs runs on CUDA tensors beside it. Without CUDA, both run on the CPU, which only tests this script.
"""

import json
import os
import subprocess
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

os.environ["SCIPY_ARRAY_API"] = "1"

import numpy as np
import race
import scipy.sparse as sp
import torch
import workloads
from contenders import WLOGIT, wlogit_arguments
from torch import Tensor
from workloads import WORKLOADS, Problem

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MEMORY = 5


@dataclass
class Timing:
    upload: float
    fit: float
    evaluations: float
    finished: bool


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    result = work()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return result, time.perf_counter() - start


def upload(p: Problem) -> tuple[Tensor, Tensor, Tensor]:
    """X, its transpose and y. A sparse transpose is made once, since products with it are then faster."""
    y = torch.from_numpy(p.y).to(DEVICE)
    if not sp.issparse(p.X):
        X = torch.from_numpy(p.X).to(DEVICE)
        return X, X.T, y
    parts = [torch.from_numpy(part).to(DEVICE) for part in (p.X.indptr, p.X.indices, p.X.data)]
    X = torch.sparse_csr_tensor(parts[0], parts[1], parts[2], size=p.X.shape)
    return X, X.t().to_sparse_csr(), y


def usual_method(p: Problem, data: tuple[Tensor, Tensor, Tensor], goal: float, limit: float) -> tuple[int, bool]:
    """L-BFGS with a backtracking search, orthant-wise under L1. Returns its evaluations, and whether it finished."""
    X, Xt, y = data
    classes, rows, deadline = int(p.y.max()) + 1, len(p.y), time.perf_counter() + limit
    labelled = torch.arange(rows, device=DEVICE), y.long()
    theta = torch.zeros(X.shape[1] + 1, 1 if classes == 2 else classes, device=DEVICE)
    l1, l2 = torch.zeros_like(theta), torch.zeros_like(theta)
    l1[1:], l2[1:] = p.strength * p.workload.l1_ratio, p.strength * (1 - p.workload.l1_ratio)

    def product(A: Tensor, B: Tensor) -> Tensor:
        return torch.mv(A, B[:, 0])[:, None] if classes == 2 else A @ B

    def evaluate(theta: Tensor) -> tuple[float, Tensor]:
        z = product(X, theta[1:]) + theta[0]
        if classes == 2:
            losses = torch.nn.functional.softplus(z[:, 0]) - z[:, 0] * y
            residual = torch.sigmoid(z) - y[:, None]
        else:
            z = torch.log_softmax(z, 1)
            losses = -z[labelled]
            residual = z.exp_()
            residual[labelled] -= 1
        penalty = (l1 * theta.abs() + l2 / 2 * theta**2).sum(dtype=torch.float64)
        gradient = torch.cat([residual.sum(0)[None], product(Xt, residual)]) / rows + l2 * theta
        return float(losses.sum(dtype=torch.float64) / rows + penalty), gradient

    (value, gradient), evaluations = evaluate(theta), 1
    pairs: list[tuple[Tensor, Tensor, Tensor]] = []
    while value > goal and time.perf_counter() < deadline:
        slope = gradient
        if p.workload.l1_ratio:
            at_zero = gradient.sign() * (gradient.abs() - l1).clamp(min=0)
            slope = torch.where(theta == 0, at_zero, gradient + l1 * theta.sign())
        step, shares = -slope, []
        for s, change, curvature in reversed(pairs):
            shares.append((s * step).sum() / curvature)
            step = step - shares[-1] * change
        step = step * (pairs[-1][2] / (pairs[-1][1] ** 2).sum() if pairs else 1 / slope.norm())
        for (s, change, curvature), share in zip(pairs, reversed(shares), strict=True):
            step = step + (share - (change * step).sum() / curvature) * s
        if p.workload.l1_ratio:
            step = torch.where((step * slope >= 0) & (l1 > 0), 0, step)
        for halvings in range(30):
            trial = theta + 0.5**halvings * step
            if p.workload.l1_ratio:
                orthant = torch.where(theta == 0, -slope.sign(), theta.sign())
                trial = torch.where((trial * orthant < 0) & (l1 > 0), 0, trial)
            (new_value, new_gradient), evaluations = evaluate(trial), evaluations + 1
            if new_value <= value + 1e-4 * float((slope * (trial - theta)).sum()):
                break
        else:
            return evaluations, False
        s, change = trial - theta, new_gradient - gradient
        if (curvature := (s * change).sum()) > 0:
            pairs = [*pairs[1 - MEMORY :], (s, change, curvature)]
        theta, value, gradient = trial, new_value, new_gradient
    return evaluations, value <= goal


def time_usual_method(p: Problem, goal: float, limit: float) -> Timing:
    usual_method(p, upload(p), goal, limit / 20)  # warms up
    data, upload_seconds = timed(lambda: upload(p))
    (evaluations, finished), seconds = timed(lambda: usual_method(p, data, goal, limit))
    return Timing(upload_seconds, seconds, evaluations, finished)


def time_sklearn(p: Problem, goal: float, limit: float, usual: Timing) -> Timing | None:
    """At the fewest iterations, in steps of a quarter, that finish. It takes neither sparse tensors nor L1."""
    import sklearn
    from sklearn.linear_model import LogisticRegression

    if sp.issparse(p.X) or p.workload.l1_ratio:
        return None
    (X, _, y), upload_seconds = timed(lambda: upload(p))
    iterations, spent = max(2, min(int(usual.evaluations / 2), 100)), 0.0
    while True:
        model = LogisticRegression(C=p.workload.C, tol=0, max_iter=iterations)
        with sklearn.config_context(array_api_dispatch=True):
            _, seconds = timed(lambda model=model: model.fit(X, y))  # type: ignore[misc]
        finished, spent = p.objective(model.coef_.cpu(), model.intercept_.cpu()) <= goal, spent + seconds + 0.5
        if finished or spent > limit:
            return Timing(upload_seconds, seconds, iterations, finished)
        iterations += 1 + iterations // 4


def bench(p: Problem) -> list[dict[str, Any]]:
    """What `wlogit bench` finds for the CPU, and for the GPU."""
    command = [WLOGIT, "bench", *wlogit_arguments(p), "--device", "gpu", "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["devices"]


def timing_of(gpu: dict[str, Any], goal: float) -> Timing:
    finished = gpu["status"] == "converged" and gpu["objective"] <= goal
    return Timing(gpu["upload_seconds"], gpu["fit_seconds"], gpu["passes"], finished)


def cell(timing: Timing | None) -> str:
    if timing is None:
        return "-"
    unfinished = "" if timing.finished else ", unfinished"
    return f"{1e3 * timing.fit:.1f} + {1e3 * timing.upload:.0f} ({timing.evaluations:.0f}{unfinished})"


def leads(ours: Timing, usual: Timing) -> str:
    """Two cells: without the uploads, and with them."""
    ratios = np.array([usual.fit / ours.fit, (usual.fit + usual.upload) / (ours.fit + ours.upload)]) * ours.finished
    return " | ".join(f"{'' if usual.finished else 'over '}{ratio:.2f}x" for ratio in ratios)


def main() -> None:
    parser = race.data_arguments(
        __doc__, [name for name, spec in WORKLOADS.items() if spec.known and name == spec.data]
    )
    parser.add_argument("--limit", type=float, default=10, help="seconds for each peer on each workload")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    lines, adapter = [], ""
    for name in args.workloads:
        folder, optimum = race.prepare(name, args, judge="wlogit-tight")
        p, goal = workloads.load(WORKLOADS[name], folder), optimum * (1 + race.GAP)
        gpu = bench(p)[1]
        ours, adapter = timing_of(gpu, goal), gpu["device"]
        usual = time_usual_method(p, goal, args.limit)
        peer = time_sklearn(p, goal, args.limit, usual)
        lines.append(f"| {name} | {cell(ours)} | {cell(usual)} | {cell(peer)} | {leads(ours, usual)} |")
    print(f"wlogit on {adapter}, PyTorch on {DEVICE}. Cells are fit + upload in ms (passes or evaluations).\n")
    print("| Workload | wlogit | Usual method | scikit-learn | Lead | With upload |\n|---|---|---|---|---|---|")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
