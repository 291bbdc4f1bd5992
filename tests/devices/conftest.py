import json
import shutil

import pytest
from modules import module_settings
from support import FORMATS


@pytest.fixture(scope="session")
def env(environment, tmp_path_factory):
    """With the module, and the adapter's base in the Hugging Face cache."""
    cache = tmp_path_factory.mktemp("hub")
    base = json.loads((FORMATS / "lora" / "config.json").read_bytes())["backbone"]
    repository = "models--" + base["repository"].replace("/", "--")
    shutil.copytree(FORMATS / "lora-base", cache / repository / "snapshots" / base["revision"])
    return environment | module_settings("cpu") | {"HF_HUB_CACHE": str(cache)}
