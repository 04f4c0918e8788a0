"""The example app, and the Python in the README and the manual."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def test_the_shop_under_gunicorn(path):
    shop = ROOT / "examples" / "shop"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--workers", "4", "--preload", "--bind", f"fd://{listener.fileno()}"]
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options, "--no-control-socket", "app:app"],
            cwd=shop,
            env={**os.environ, "SHOP_DB": str(path)},
            pass_fds=[listener.fileno()],
        )
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        requests = os.environ.get("SILT_REQUESTS", "1000")
        subprocess.run([sys.executable, shop / "load.py", address, requests], check=True)
    finally:
        server.terminate()
    assert server.wait() == 0


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/adbc.md"])
def test_the_manual(page, tmp_path):
    blocks = re.findall(
        r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE
    )
    assert blocks
    subprocess.run(
        [sys.executable, "-W", "error", "-c", "\n".join(blocks)], cwd=tmp_path, check=True
    )
