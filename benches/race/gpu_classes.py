"""Many classes on a GPU: a pass against PyTorch's two f32 products, and a whole fit against its L-BFGS.

The data is generated, and as nearly separated as real embeddings are. The optimum is the lower of what wlogit finds on
the CPU and on the GPU. Without CUDA, PyTorch runs on the CPU, which only tests this script.
"""

from pathlib import Path

import generators
import gpu_race
import race
import torch
import workloads
from gpu_race import DEVICE, cell, timed
from workloads import Problem, Workload

ROWS = 500_000
COLUMNS = 768


def workload(classes: int) -> Workload:
    return Workload(
        f"embeddings-{classes}", ROWS, lambda rng, rows: generators.embeddings(rng, rows, COLUMNS, classes), "", C=100.0
    )


def time_two_products(p: Problem, classes: int) -> float:
    X, transposed, _ = gpu_race.upload(p)
    W = torch.randn(COLUMNS, classes, device=DEVICE)
    return min(timed(lambda: transposed @ (X @ W))[1] for _ in range(5))


def main() -> None:
    parser = race.data_arguments(__doc__, ["10", "100", "1000"])
    parser.add_argument("--limit", type=float, default=30, help="seconds for L-BFGS on each workload")
    args = parser.parse_args()
    print(f"PyTorch on {DEVICE}. Fits are fit + upload in ms (passes or evaluations).\n")
    print("| Classes | Pass, ms | TFLOP/s | Peak | Two products, ms | Ratio | wlogit | L-BFGS | Lead | With upload |")
    print("|---" * 10 + "|")
    for classes in map(int, args.workloads):
        workloads.prepare(workload(classes), Path(args.folder), args.scale, args.seed)
        p = workloads.load(workload(classes), Path(args.folder))
        cpu, gpu = gpu_race.bench(p)
        goal = min(cpu["objective"], gpu["objective"]) * (1 + race.GAP)
        ours = gpu_race.timing_of(gpu, goal)
        usual = gpu_race.time_usual_method(p, goal, args.limit)
        products = time_two_products(p, classes)
        figures = [1e3 * gpu["pass_seconds"], gpu["teraflops_per_second"], gpu["peak_teraflops_per_second"]]
        figures += [1e3 * products, gpu["pass_seconds"] / products]
        cells = [f"{figure:.4g}" for figure in figures] + [cell(ours), cell(usual), gpu_race.leads(ours, usual)]
        print(f"| {classes} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
