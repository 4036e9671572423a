import pytest

from tests.s3_server import s3  # noqa: F401
from tests.sources.samples import Sample, write_source
from zchunkstore_conformance.server import RangeServer


@pytest.fixture
def sample(tmp_path):
    (tmp_path / "data").mkdir()
    made = Sample(tmp_path / "data")
    write_source(made.source)
    return made


@pytest.fixture
def server(sample):
    with RangeServer(sample.folder) as running:
        yield running


@pytest.fixture
def other(sample):
    with RangeServer(sample.folder) as running:
        yield running
