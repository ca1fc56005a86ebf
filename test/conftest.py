import os

import pytest
import torch
import transformers

pytest.register_assert_rewrite("harness")

from harness.disk import NetworkDisk  # noqa: E402
from harness.models import make_llama  # noqa: E402
from harness.programs import Workspace  # noqa: E402

transformers.logging.disable_progress_bar()
if "PYTEST_XDIST_WORKER" in os.environ:
    # There is a worker for each core.
    torch.set_num_threads(1)


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture
def disk(work):
    disk = NetworkDisk(work.path("disk"))
    yield disk
    disk.release()


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """A model that tests must leave as it is."""
    return make_llama(tmp_path_factory.mktemp("llama"))
