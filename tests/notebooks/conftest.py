import pytest

from icl.analysis import bootstrap


def pytest_collectstart(collector):
    """Progress bars and library notices go to stderr, and are no part of a page. Each output's text is complete."""
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("stderr", "text/html")


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLE_COUNT", 2000)
