import pytest

from tests.slurm.cluster import Cluster


@pytest.fixture(scope="session")
def cluster():
    cluster = Cluster()
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture
def slurm(cluster, lab):
    """The node has three simulated cards, of which Slurm gives out the first two."""
    lab.cards("4096", "4096", "8192")
    lab.env = {name: text for name, text in lab.env.items() if not name.startswith("SBATCH_")} | cluster.env
    yield cluster
    cluster.empty()
