"""Time to the same answer: each trainer against the same objective on the same data.

A trainer finishes when its objective, recomputed here in f64, is within 1e-6 (relative) of the optimum.
wlogit runs at its defaults, as a whole process. Each peer gets its loosest tolerance that finishes, and its
favourite data layout for free. A "watched" peer is stopped at its first point that finishes. One that runs out of
time is credited with that time. A time is the best of three runs (of one, past five seconds).
FOLDER caches the data, the optima and the tolerances. $WLOGIT names the program.
"""

import argparse
import multiprocessing
import sys
import time
import warnings
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import workloads
from contenders import CONTENDERS
from workloads import GROUPS, WORKLOADS

GAP = 1e-6
# Trainers deal out different folds, which moves the least held-out loss by about this much.
CV_GAP = 5e-4
LADDER = [10 ** -float(exponent) for exponent in np.arange(2, 11, 0.5)]
# Snap ML penalises its intercept, which keeps it 1.5e-5 away here however long it runs.
EXCUSED = {("clicks", "snapml-dual"): 2e-5}
# Under L1, the peers take minutes over the last digit on real data, so they are let off it.
L1_GAP = 1e-5


@dataclass
class Result:
    seconds: float = np.inf
    objective: float = np.inf
    remark: str = ""
    finished: bool = False


def serve(pipe: Connection, name: str, workload: str, folder: Path, goal: float | None) -> None:
    """Runs in a process of its own, so that thread pools don't mix and a slow fit can be stopped."""
    warnings.simplefilter("ignore")
    problem = workloads.load(WORKLOADS[workload], folder)
    problem.goal = goal or 0.0
    try:
        fit = CONTENDERS[name](problem)
        pipe.send(None)
        while tol := pipe.recv():
            start = time.perf_counter()
            hand_over = fit(tol)
            pipe.send(time.perf_counter() - start)
            answer = hand_over()
            objective = answer.held_out_loss or problem.objective(answer.coefficients, answer.intercepts)
            pipe.send((objective, answer.remark, answer.uncounted))
    except Exception as error:
        pipe.send(RuntimeError(f"{type(error).__name__}: {error}"[:200]))


def run(name: str, workload: str, folder: Path, goal: float | None, limit: float, ladder: list[float]) -> Result:
    """Tries each tolerance until the objective is at most `goal`. Without one, the first attempt counts."""
    pipe, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=serve, args=(theirs, name, workload, folder, goal))
    process.start()
    theirs.close()

    def receive(timeout: float | None = None) -> Any:
        if not pipe.poll(timeout):
            raise TimeoutError(f"over {limit:.0f} s")
        if isinstance(reply := pipe.recv(), Exception):
            raise reply
        return reply

    def attempt(tol: float) -> Result:
        pipe.send(tol)
        seconds = receive(limit)
        objective, remark, uncounted = receive()
        return Result(seconds - uncounted, objective, remark)

    found = folder / f"{workload}.{name}.tolerance"
    result = Result()
    try:
        receive()
        for tol in [float(found.read_text())] if goal and found.exists() else ladder:
            result = attempt(tol)
            if goal is None:
                return Result(result.seconds, result.objective, result.remark, finished=True)
            if result.objective <= goal:
                found.write_text(str(tol))
                again = [attempt(tol).seconds for _ in range(2 if result.seconds < 5 else 0)]
                return Result(min([result.seconds, *again]), result.objective, result.remark, finished=True)
        result.remark = "stops short"
        result.seconds = np.inf
    except TimeoutError as error:
        result = Result(limit, result.objective, str(error))
    except (RuntimeError, EOFError) as error:
        result = Result(remark=str(error) or "crashed")
    finally:
        process.kill()
    return result


def prepare(workload: str, args: argparse.Namespace, judge: str | None = None) -> tuple[Path, float]:
    """The folder that holds the workload's files, and its optimum."""
    spec, folder = WORKLOADS[workload], Path(args.folder) / f"scale{args.scale:g}-seed{args.seed}"
    workloads.prepare(spec, folder, args.scale, args.seed)
    if spec.known and not spec.folds and (args.scale, args.seed) == (1, 0):
        return folder, spec.known
    cache = folder / f"{spec.data}.C{spec.C}.l1{spec.l1_ratio}.cv{spec.folds}.optimum"
    if not cache.exists():
        result = run("wlogit-tight" if spec.folds else judge or spec.judge, workload, folder, None, 3600, [1e-8])
        if not result.finished:
            sys.exit(f"{workload}: no optimum: {result.remark}")
        cache.write_text(repr(result.objective))
    return folder, float(cache.read_text())


def allowed_gap(workload: str, trainer: str) -> float:
    spec = WORKLOADS[workload]
    if spec.folds:
        return CV_GAP
    if spec.l1_ratio and workload not in GROUPS["generated"] and not trainer.startswith("wlogit"):
        return L1_GAP
    return EXCUSED.get((workload, trainer), GAP)


def race(workload: str, args: argparse.Namespace) -> dict[str, float]:
    """Prints each trainer's time, and returns our lead over the fastest peer."""
    spec, (folder, optimum) = WORKLOADS[workload], prepare(workload, args)
    print(f"{workload}: optimum {optimum!r}", flush=True)
    ours: dict[str, float] = {}
    peers: dict[str, float] = {}
    for name in dict.fromkeys(
        f"{args.ours.replace(',', ' ')} {spec.fastest} {spec.others if args.all else ''}".split()
    ):
        mine = name.startswith("wlogit")
        limit = args.limit
        if not mine:
            fastest = min(peers.values(), default=np.inf)
            limit = min(limit, 1 + 1.5 * fastest, args.enough * max(ours.values()))
        ladder = LADDER[:1] if mine or name.startswith("watched") else LADDER
        result = run(name, workload, folder, optimum * (1 + allowed_gap(workload, name)), limit, ladder)
        gap = result.objective / optimum - 1
        print(f"  {name:28} {result.seconds:8.3f} s  gap {gap:8.1e}  {result.remark}", flush=True)
        if mine:
            ours[name] = result.seconds if result.finished else np.inf
        else:
            peers[name] = result.seconds
    if (fastest := min(peers.values())) == np.inf:
        sys.exit(f"{workload}: no peer finished: try --all")
    return {f"{workload} {name}": fastest / seconds for name, seconds in ours.items()}


def data_arguments(description: str | None, default: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("workloads", nargs="*", default=default, help=", ".join(default))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of rows")
    parser.add_argument("--seed", type=int, default=0)
    return parser


def main() -> int:
    parser = data_arguments(__doc__, list(GROUPS))
    parser.epilog = "Those are groups of these workloads: " + ", ".join(WORKLOADS)
    parser.add_argument("--ours", default="wlogit", help="wlogit, wlogit-python, or both with a comma")
    parser.add_argument("--all", action="store_true", help="every peer, not only the fastest (takes hours)")
    parser.add_argument("--limit", type=float, default=240, help="seconds for one fit")
    parser.add_argument("--enough", type=float, default=np.inf, help="stop a peer once wlogit leads by this ratio")
    parser.add_argument("--need", type=float, default=0, help="exit 1 unless wlogit leads by this ratio")
    args = parser.parse_args()
    leads: dict[str, float] = {}
    for name in args.workloads:
        for workload in GROUPS.get(name, [name]):
            leads |= race(workload, args)
    print("lead over the fastest peer:", ", ".join(f"{key} {lead:.1f}x" for key, lead in leads.items()))
    return int(any(lead < args.need for lead in leads.values()))


if __name__ == "__main__":
    sys.exit(main())
