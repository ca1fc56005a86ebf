import os

import pytest

pytest.register_assert_rewrite("install.installation")

from harness.models import make_llama  # noqa: E402


@pytest.fixture(scope="module")
def gpu_llama(tmp_path_factory):
    if os.environ.get("SPCC_CUDA") == "none":
        pytest.skip("SPCC_CUDA=none leaves the CUDA module out")
    return make_llama(tmp_path_factory.mktemp("llama"), head_dim=8)
