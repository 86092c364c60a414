from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The real scans in `../shared/data`. They are not part of the repository, so their tests may skip."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"no real scans in {folder}")
    return folder
