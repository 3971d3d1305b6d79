"""A Jupyter server of the tests' own, on the loopback address."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager

# JupyterLab would otherwise ask the internet for news and updates.
OPTIONS = (
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--expose-app-in-browser",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
)


@contextmanager
def served_notebook(folder, *cells):
    """The address of a notebook with these cells of code. Jupyter keeps all its files in `folder`."""
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    notebook = {
        "cells": [{**blank, "source": cell} for cell in cells],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        "nbformat": 4,
        "nbformat_minor": 4,
    }
    (folder / "a.ipynb").write_text(json.dumps(notebook))
    token = secrets.token_hex()
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | {name: str(folder / name) for name in homes} | {"JUPYTER_TOKEN": token}
    command = [sys.executable, "-m", "notebook", *OPTIONS]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + 120
            while "?token=" not in (folder / "log").read_text():
                assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.1)
            (about,) = (folder / "JUPYTER_RUNTIME_DIR").glob("jpserver-*.json")
            yield f"http://127.0.0.1:{json.loads(about.read_text())['port']}/notebooks/a.ipynb?token={token}"
        finally:
            server.terminate()
