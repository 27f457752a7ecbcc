import numpy as np
import pandas as pd
import pytest
import ray
from numpy.testing import assert_allclose
from ray.cluster_utils import Cluster
from sklearn.metrics import log_loss

import wlogit.ray


@pytest.fixture(scope="module", autouse=True)
def three_nodes():
    cluster = Cluster()
    for _ in range(3):
        cluster.add_node(num_cpus=1, object_store_memory=100 << 20, include_dashboard=False)
    ray.init(address=cluster.address, log_to_driver=False)
    yield
    ray.shutdown()
    cluster.shutdown()


def shards(classes):
    """Four parts: one empty, one of a single class, and two with different levels."""
    rng = np.random.default_rng(classes)
    table = pd.DataFrame({"x": 1.8e9 + 300 * rng.standard_normal(6000), "z": rng.standard_normal(6000)})
    table["town"] = np.where(table.index < 3000, rng.choice(list("abc"), 6000), rng.choice(list("cde"), 6000))
    scores = np.outer((table.x - 1.8e9) / 300 + (table.town == "d"), np.arange(classes))
    table["y"] = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    table.loc[::50, "z"] = np.nan
    rest = table[table.y > 0]
    parts = [table[:0], table[table.y == 0], rest[rest.index < 3000], rest[rest.index >= 3000]]
    return table, ray.data.from_pandas([part.reset_index(drop=True) for part in parts])


def objective(model, table):
    w, ratio = model.coef_, model.l1_ratio
    penalty = (ratio * np.abs(w).sum() + (1 - ratio) / 2 * (w**2).sum()) / model.C / len(table)
    return log_loss(table.y, model.predict_proba(table)) + penalty


@pytest.mark.parametrize(
    ("classes", "options"),
    [(2, {}), (3, {"class_weight": "balanced"}), (3, {"C": 0.02, "l1_ratio": 1}), (2, {"C": np.inf})],
)
def test_a_cluster_reaches_the_single_machines_optimum(classes, options):
    table, dataset = shards(classes)
    alone = wlogit.LogisticRegression(**options).fit(table.drop(columns="y"), table.y)
    together = wlogit.ray.train(dataset, target="y", workers=4, **options)
    assert together.features_ == alone.features_ and together.classes_.tolist() == alone.classes_.tolist()
    assert_allclose(objective(together, table), objective(alone, table), rtol=1e-6)
    assert_allclose(together.coef_, alone.coef_, atol=1e-4)


def test_an_actor_killed_in_mid_fit_is_rebuilt(monkeypatch):
    _, dataset = shards(2)
    undisturbed, broadcast = wlogit.ray.train(dataset, target="y"), wlogit.ray._Cluster.broadcast

    def kill_then_broadcast(self, message, sets_up):
        if self.traffic["round_trips"] == 5:
            ray.kill(self.actors[1])
        return broadcast(self, message, sets_up)

    monkeypatch.setattr(wlogit.ray._Cluster, "broadcast", kill_then_broadcast)
    disturbed = wlogit.ray.train(dataset, target="y")
    assert disturbed.traffic_["rebuilt"] == 1
    assert (disturbed.coef_ == undisturbed.coef_).all()


def test_bad_input_raises_the_commands_message():
    with pytest.raises(ValueError, match="no column"):
        wlogit.ray.train(shards(2)[1], target="absent", workers=1)


def test_a_formula_with_text_is_learnt_from_all_shards():
    table, _ = shards(2)
    table["note"] = "from " + table.town * 2 + " and " + np.where(table.z > 0, "high", "low")
    options = {"formula": "y ~ bs(x, df=5) + town * bins(z, 3) + note", "text": "note", "tol": 1e-10}
    alone = wlogit.LogisticRegression(**options).fit(table)
    together = wlogit.ray.train(ray.data.from_pandas([table[:3000], table[3000:]]), workers=2, **options)
    assert together.features_ == alone.features_
    assert_allclose(together.predict_proba(table), alone.predict_proba(table), atol=1e-4)


def test_a_column_that_the_first_block_lacks_has_gaps_there():
    table = shards(2)[0]
    dataset = ray.data.from_pandas([table[:3000].drop(columns="z"), table[3000:]])
    assert {"z", "z=(missing)"} <= set(wlogit.ray.train(dataset, target="y", workers=2).features_)


def test_clusters_that_span_shards_and_firths_fit():
    table, dataset = shards(2)
    for options, clusters in [({"C": np.inf}, "town"), ({"firth": True}, None)]:
        options |= {"formula": "y ~ x + z"}
        alone = wlogit.LogisticRegression(**options).fit(table, clusters=clusters).summary_table()
        together = wlogit.ray.train(dataset, workers=4, clusters=clusters, **options).summary_table()
        assert_allclose(together[["estimate", "std_error"]], alone[["estimate", "std_error"]], rtol=1e-5)


def test_rays_card_is_found_among_the_adapters_by_its_address(monkeypatch):
    monkeypatch.setattr(wlogit.ray, "_address", {"0": "00000000:3B:00.0", "1": "00000000:AF:00.0"}.get)
    monkeypatch.setattr(wlogit.ray._core, "gpu_addresses", lambda: ["0000:af:00.0", "0000:3b:00.0"])
    assert [wlogit.ray._device(card, "auto") for card in "01"] == ["gpu:1", "gpu:0"]
    monkeypatch.setattr(wlogit.ray._core, "gpu_addresses", list)
    assert wlogit.ray._device("0", "auto") == "cpu"


def test_an_actor_that_is_killed_for_memory_is_rebuilt(monkeypatch):
    failures, get = [ray.exceptions.OutOfMemoryError("no memory")], ray.get

    def get_or_fail(answer):
        if isinstance(answer, ray.ObjectRef) and failures:
            raise failures.pop()
        return get(answer)

    broadcast = wlogit.ray._Cluster.broadcast

    def failing_broadcast(self, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(ray, "get", get_or_fail)
            return broadcast(self, *arguments)

    monkeypatch.setattr(wlogit.ray._Cluster, "broadcast", failing_broadcast)
    assert wlogit.ray.train(shards(2)[1], target="y", workers=1).traffic_["rebuilt"] == 1
    with pytest.raises(ValueError, match="class_weight"):
        wlogit.ray.train(shards(2)[1], target="y", class_weight="balance")
