import pytest

from tests.windows.wine import Prefix, WineLab


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    prefix = Prefix(tmp_path_factory.mktemp("wine"))
    try:
        prefix.start()
        yield prefix
    finally:
        prefix.stop()


@pytest.fixture
def lab(tmp_path, prefix):
    lab = WineLab(tmp_path, prefix)
    yield lab
    lab.close()
