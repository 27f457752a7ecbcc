"""`wlogit train --cv 5` against LogisticRegressionCV at its defaults: the time, and the least held-out log loss.

The peer is only asked to score by log loss and to shuffle its folds, as wlogit does.
"""

import json
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import race
import workloads
from contenders import WLOGIT
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold
from workloads import WORKLOADS, Problem

FOLDS = 5


def ours(p: Problem) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "model.json"
        start = time.perf_counter()
        arguments = [p.path, "--labels", f"{p.stem}.y.npy", "--cv", str(FOLDS), "--quiet", "-o", str(output)]
        subprocess.run([WLOGIT, "train", *arguments], check=True)
        seconds = time.perf_counter() - start
        return seconds, min(json.loads(output.read_text())["path"]["log_loss"])


def peer(p: Problem) -> tuple[float, float]:
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    start = time.perf_counter()
    model = LogisticRegressionCV(cv=folds, scoring="neg_log_loss", use_legacy_attributes=False).fit(p.X, p.y)
    return time.perf_counter() - start, -model.scores_.mean(axis=0).max()


def main() -> None:
    warnings.simplefilter("ignore")
    args = race.data_arguments(__doc__, ["probe", "intents"]).parse_args()
    for name in args.workloads:
        folder, _ = race.prepare(name, args)
        problem = workloads.load(WORKLOADS[name], folder)
        seconds, loss = ours(problem)
        peer_seconds, peer_loss = peer(problem)
        print(f"{name}: wlogit {seconds:.1f} s, loss {loss:.3f}; peer {peer_seconds:.1f} s, loss {peer_loss:.3f}")
        print(f"  lead {peer_seconds / seconds:.1f}x", flush=True)


if __name__ == "__main__":
    main()
