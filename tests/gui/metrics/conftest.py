import pytest


@pytest.fixture
def metrics(dock):
    return dock("Metrics")


@pytest.fixture
def settle(metrics, wait):
    """Waits until all is scored, and returns the result's scores."""

    def settle():
        wait(metrics)
        return metrics.model.sheet and metrics.model.sheet.scores

    return settle
