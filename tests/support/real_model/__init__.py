"""A small real model, served by llama.cpp. It can take one tool step, and little more."""

import os
import re
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from tests.support.programs import require, unavailable

REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "retinue-tests"


@dataclass
class RealModel:
    """Name `model` with `env` in the environment. `settings` keep it short and repeatable."""

    model: str
    env: dict
    settings: dict
    port: int


def weights():
    """The model as GGUF, downloaded (724 MB) and converted on first use."""
    path = CACHE / "smollm2-360m-instruct-q8.gguf"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            from huggingface_hub import hf_hub_download

            from tests.support.real_model.convert import convert

            files = ["config.json", "tokenizer.json", "model.safetensors"]
            try:
                for name in files:
                    source = hf_hub_download(REPOSITORY, name, cache_dir=CACHE / "hub")
            except OSError as error:
                unavailable(f"{REPOSITORY} could not be downloaded ({error})")
            convert(Path(source).parent, path.with_suffix(".partial"))
            path.with_suffix(".partial").rename(path)
    return path


@contextmanager
def serve(log, *, context=4096, port=0):
    """Pass an earlier server's `port` to stand for its restart."""
    command = [
        *(require("llama-server"), "--model", weights(), "--host", "127.0.0.1"),
        *("--port", str(port)),
        *("--jinja", "--chat-template-file", Path(__file__).with_name("chat.jinja")),
        *("--ctx-size", str(context), "--parallel", "1", "--temp", "0", "--n-predict", "96"),
        *("--threads", "1"),  # More threads spin against each other on a busy machine.
    ]
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as server,
    ):
        try:
            port = _port(server, log)
            env = {"OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1", "OPENAI_API_KEY": "none"}
            yield RealModel("openai-chat:smollm2", env, {"parallel_tool_calls": False}, port)
        finally:
            server.kill()


def _port(server, log):
    """The server logs the port that it was given once the model is loaded."""
    while server.poll() is None:
        if found := re.search(rb"listening on http://127\.0\.0\.1:(\d+)\s", log.read_bytes()):
            return int(found[1])
        time.sleep(0.05)
    raise RuntimeError(f"llama-server exited:\n{log.read_text(errors='replace')[-2000:]}")
