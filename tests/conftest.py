import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The layer on which parallel kernels in two threads would abort the process.
os.environ["NUMBA_THREADING_LAYER"] = "workqueue"
# No settings file: napari's viewer fixture would reset the developer's own.
os.environ["NAPARI_CONFIG"] = ""

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of outside data beside the checkout, which is not ours to ship."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the outside data in ../shared/data")
    return folder
