import pytest

from zchunkstore.core.errors import SourceNotAllowedError
from zchunkstore.sources.fetcher import Fetcher


@pytest.fixture(autouse=True)
def only_test_files(tmp_path_factory, monkeypatch):
    """Damage can turn a reference into any path or URL, and none of those may be followed."""
    folder, route = tmp_path_factory.getbasetemp().resolve().as_uri(), Fetcher._route

    def confined(self, uri, **options):
        if uri and not uri.startswith(folder):
            raise SourceNotAllowedError("outside the tests' folder")
        return route(self, uri, **options)

    monkeypatch.setattr(Fetcher, "_route", confined)
