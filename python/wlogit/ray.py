"""Fits a Ray dataset. Each actor holds a shard in a Rust engine, and the driver's Rust solver adds up their sums."""

import json
import shutil
import subprocess
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError

from . import _core, _inputs
from ._estimators import LogisticRegression

# How often one message may find an actor dead.
REBUILDS = 3


def _table(block: Any) -> pa.Table:
    return block if isinstance(block, pa.Table) else pa.Table.from_pandas(block, preserve_index=False)


def _schema(block: Any) -> pa.Schema | None:
    return _table(block).schema if len(block) else None


def _joined(schema: pa.Schema, tables: list[pa.Table]) -> pa.Table:
    """With all columns of the schema. One that a table lacks is null there."""
    filled = [table for table in tables if table.num_rows]
    return pa.concat_tables([schema.empty_table(), *filled], promote_options="permissive")


def _address(cuda_device: str) -> str:
    """The PCI address of a card that Ray has numbered as NVIDIA's driver does. Empty where that cannot be told."""
    query = ["nvidia-smi", "--query-gpu=pci.bus_id", "--format=csv,noheader", f"--id={cuda_device}"]
    return subprocess.run(query, capture_output=True, text=True).stdout.strip() if shutil.which(query[0]) else ""


def _device(cuda_device: str, wanted: str) -> str:
    """The adapter that is Ray's card. Adapters have numbers of their own, and a card without Vulkan is none."""
    addresses = [address.lower()[-7:] for address in _core.gpu_addresses()]
    own = _address(cuda_device).lower()[-7:]
    if own and own in addresses:
        return f"gpu:{addresses.index(own)}"
    if len(addresses) > 1 and wanted != "auto":
        raise RuntimeError(f"no adapter has the address of Ray's GPU {cuda_device}. Use device='cpu'")
    return "cpu" if wanted == "auto" else wanted


class _Shard:
    def __init__(self, blocks: list[Any], schema: pa.Schema, options: str) -> None:
        tables = [_table(block) for block in ray.get(blocks)]
        table = _joined(schema, tables)
        settings = json.loads(options)
        if gpus := ray.get_gpu_ids():
            options = json.dumps(settings | {"device": _device(str(gpus[0]), settings["device"])})
        self.worker = _core.Worker(_core.Data.table(table), options)

    def answer(self, *messages: bytes) -> bytes:
        """The answer to the last message."""
        return [self.worker.answer(message) for message in messages][-1]


class _Cluster:
    """Carries the solver's messages. An actor that has died is made again, and told what it had been told."""

    def __init__(self, shards: list[list[Any]], schema: pa.Schema, options: str, resources: dict[str, Any]) -> None:
        actor: Any = ray.remote(_Shard).options(scheduling_strategy="SPREAD", **resources)
        self.start = lambda index: actor.remote(shards[index], schema, options)
        self.actors = [self.start(index) for index in range(len(shards))]
        self.set_up: list[bytes] = []
        self.traffic = {"round_trips": 0, "bytes_sent": 0, "bytes_received": 0, "rebuilt": 0}

    def broadcast(self, message: bytes, sets_up: bool) -> list[bytes]:
        shared = ray.put(message)
        pending = [actor.answer.remote(shared) for actor in self.actors]
        answers = [self.wait_for(index, answer, message) for index, answer in enumerate(pending)]
        self.set_up += [message] * sets_up
        self.traffic["round_trips"] += 1
        self.traffic["bytes_sent"] += len(message) * len(answers)
        self.traffic["bytes_received"] += sum(map(len, answers))
        return answers

    def wait_for(self, index: int, answer: Any, message: bytes, rebuilds: int = REBUILDS) -> bytes:
        try:
            return bytes(ray.get(answer))
        except (RayActorError, OutOfMemoryError):
            if not rebuilds:
                raise
        except RayTaskError as error:
            raise error.cause from None
        self.traffic["rebuilt"] += 1
        ray.kill(self.actors[index])
        self.actors[index] = self.start(index)
        return self.wait_for(index, self.actors[index].answer.remote(*self.set_up, message), message, rebuilds - 1)


def train(
    dataset: Any,
    target: str | None = None,
    *,
    weights: str | None = None,
    clusters: str | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    workers: int | None = None,
    **options: Any,
) -> LogisticRegression:
    """Fits `LogisticRegression(**options)` to all other columns. Without a cluster, Ray starts on this machine.

    There is one actor on each GPU or, without GPUs, on each node, unless `workers` says how many.
    The result's `traffic_` counts the round trips, the bytes, and the actors that had to be rebuilt.
    """
    estimator = LogisticRegression(categorical=_inputs.listed(categorical), **options)
    estimator._check_parameters()
    if estimator._penalises_intercept():
        raise ValueError("solver='liblinear' penalises the intercept, which a cluster cannot. Use another solver")
    if isinstance(estimator.class_weight, dict):
        raise ValueError("class_weight must be None or 'balanced' here. Put other weights into a column")
    columns = {"target": target, "weights": weights, "cluster": clusters, "ignore": _inputs.listed(ignore)}
    settings = estimator._own_options(columns)
    dataset = dataset.materialize()
    if not dataset.count():
        raise ValueError("the dataset has no rows to train on")
    blocks = [block for bundle in dataset.iter_internal_ref_bundles() for block in bundle.block_refs]
    schema_of = ray.remote(_schema)
    schemas = ray.get([schema_of.remote(block) for block in blocks])
    schema = pa.unify_schemas([schema for schema in schemas if schema], promote_options="permissive")
    preview = _joined(schema, [dataset.take_batch(200, batch_format="pyarrow")])

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    gpus = 0 if estimator.device == "cpu" else int(sum(node.get("GPU", 0) for node in nodes))
    workers = workers or gpus or len(nodes)
    cores = max(1, int(min(node["CPU"] for node in nodes)) // -(-workers // len(nodes)))
    # Actors reserve no cores: Ray needs some free to make a lost block again.
    resources = {
        "num_cpus": 0,
        "num_gpus": int(workers <= gpus),
        "runtime_env": {"env_vars": {"OMP_NUM_THREADS": str(cores)}},
    }
    cluster = _Cluster([blocks[index::workers] for index in range(workers)], schema, settings, resources)
    try:
        estimator._adopt(*_core.train_on_cluster(_core.Data.table(preview), cluster.broadcast, settings))
    finally:
        for actor in cluster.actors:
            ray.kill(actor)
    estimator.traffic_ = cluster.traffic
    return estimator
