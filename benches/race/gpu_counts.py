"""What can be counted of a GPU fit without a GPU: its waits, and the host's work while the device would be idle.

It runs on a software adapter under tests/stand-in, whose log it reads. Each fit runs twice in this process, and the
second is counted, since the first compiles the kernels. WLOGIT_STAND_IN names the folder with the layer.
"""

import os
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import race
import workloads
from workloads import WORKLOADS, Problem


@dataclass
class Counts:
    waits: int = 0
    dispatches: int = 0
    # Milliseconds from the end of a wait to the next submission, in all.
    idle: float = 0.0


def count(lines: list[str]) -> Counts:
    counts = Counts()
    resumed = None
    for line in lines:
        milliseconds, event, _ = line.split()
        if event == "wait":
            counts.waits += 1
        elif event == "dispatch":
            counts.dispatches += 1
        elif event == "resumption" and resumed is None:
            resumed = float(milliseconds)
        elif event == "submission" and resumed is not None:
            counts.idle += float(milliseconds) - resumed
            resumed = None
    return counts


def fit(p: Problem, device: str, **settings: Any) -> tuple[float, float]:
    """The seconds and the objective."""
    from wlogit import LogisticRegression

    start = time.perf_counter()
    model = LogisticRegression(C=p.workload.C, device=device, **settings).fit(p.X, p.y)
    return time.perf_counter() - start, p.objective(model.coef_, model.intercept_)


def main() -> None:
    args = race.data_arguments(__doc__, ["probe", "tokens"]).parse_args()
    # The first fit is cut short on purpose.
    warnings.simplefilter("ignore")
    with tempfile.NamedTemporaryFile() as file:
        log = Path(file.name)
        os.environ["VK_LAYER_PATH"] = os.environ["WLOGIT_STAND_IN"]
        os.environ["VK_INSTANCE_LAYERS"] = "VK_LAYER_WLOGIT_stand_in"
        os.environ["STAND_IN_LOG"] = file.name
        os.environ["STAND_IN_BINDING_MIB"] = "1024"
        print("| Workload | Waits | Dispatches | Host, device idle | CPU fit | Share | Gap |")
        print("|---" * 7 + "|")
        for name in args.workloads:
            folder, optimum = race.prepare(name, args, judge="wlogit-tight")
            p = workloads.load(WORKLOADS[name], folder)
            on_cpu = min(fit(p, "cpu")[0] for _ in range(3))
            fit(p, "gpu", max_iter=2)
            before = len(log.read_text().splitlines())
            _, objective = fit(p, "gpu")
            counts = count(log.read_text().splitlines()[before:])
            times = f"{counts.idle:.0f} ms | {1e3 * on_cpu:.0f} ms | {counts.idle / on_cpu / 1e3:.1%}"
            print(
                f"| {name} | {counts.waits} | {counts.dispatches} | {times} | {objective / optimum - 1:.0e} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
