import pickle

import numpy as np
import pytest

import zchunkstore as zcs
from zchunkstore.dataset.writing import write_dataset
from zchunkstore.formats import VirtualDataset, inline

AWKWARD = ["zarr.json", ".zchunkstore", "..", "__x", "a\\b", "é #%?", "c", "x" * 300, "a:b", " "]


@pytest.fixture
def root(tmp_path):
    dataset = VirtualDataset()
    attributes = {"<b>": "<script>", "scale": np.float32(0.5), "bad": np.nan}
    dataset.add_array("g/v", inline(np.arange(6).reshape(2, 3), dims=["y", "x"], attrs=attributes))
    write_dataset(dataset, tmp_path / "d")
    return zcs.open(tmp_path / "d")


def test_groups_are_mappings(root):
    assert list(root) == ["g"]
    assert "g/v" in root
    assert root.get("g/w") is None
    assert [path for path, _ in root["g"].arrays()] == ["v"]
    with pytest.raises(zcs.ZChunkStoreError, match="g/w"):
        root["g/w"]


def test_reprs_describe_and_escape(root):
    assert "v (y: 2, x: 3) int64" in repr(root["g"])
    page = root["g/v"]._repr_html_()
    assert "&lt;script&gt;" in page
    assert "<b>" not in page


def test_attributes_are_plain_and_survive_pickling(root):
    attrs = pickle.loads(pickle.dumps(root))["g/v"].attrs
    assert (type(attrs["scale"]), attrs["scale"]) == (float, 0.5)
    assert np.isnan(attrs["bad"])


def test_awkward_names_stay_apart_and_inside(tmp_path):
    dataset = VirtualDataset()
    for number, name in enumerate(AWKWARD):
        dataset.add_array(name, inline([number]))
    write_dataset(dataset, tmp_path / "a b#é%41")
    assert [path.name for path in tmp_path.iterdir()] == ["a b#é%41"]
    found = {path: int(array[0]) for path, array in zcs.open(f"{tmp_path}/a b#é%41/").arrays()}
    assert sorted(found.values()) == list(range(len(AWKWARD)))
    assert found["é #%?"] == 5


def test_a_pickled_array_leaves_the_other_arrays_behind(tmp_path):
    dataset = VirtualDataset()
    for number in range(50):
        dataset.add_array(f"g/v{number}", inline(np.arange(3) + number, attrs={"note": "n" * 999}))
    write_dataset(dataset, tmp_path / "d")
    root = zcs.open(tmp_path / "d")
    pickled = pickle.dumps(root["g/v7"])
    assert len(pickled) < 5000
    assert pickle.loads(pickled)[:].tolist() == [7, 8, 9]
    assert len(root["g"]) == 50


def test_a_missing_dataset_is_said_to_be_missing(tmp_path):
    with pytest.raises(zcs.ZChunkStoreError, match="gone does not exist"):
        zcs.open(tmp_path / "gone")
