"""Regenerate the pictures beside this file. It needs chromium on PATH: python docs/images/make.py"""

import shutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

HERE = Path(__file__).parent
TESTS = HERE.parents[1] / "tests"


def herdsim_run(*words: object) -> None:
    subprocess.run([sys.executable, "-m", "herdsim", "run", *map(str, words)], check=True)


def photograph(report: Path, picture: Path) -> None:
    """The page down to the end of its timeline."""
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1240, "height": 1700})
        page.goto(report.as_uri())
        page.wait_for_selector("body.ready")
        bottom = page.locator(".key").last.evaluate("key => key.getBoundingClientRect().bottom")
        page.screenshot(path=picture, clip={"x": 0, "y": 0, "width": 1240, "height": bottom + 16})


if __name__ == "__main__":
    sys.path.insert(0, str(TESTS))
    herdsim_run("segment_alloc", "--plot", HERE / "occupancy.png")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "launches.mlir").write_text(import_module("support.report_runs").launches(4, trips=6))
        herdsim_run(Path(folder, "launches.mlir"), "--plot", HERE / "launches.png")
        herdsim_run("gemm", "--report", Path(folder, "gemm.html"))
        photograph(Path(folder, "gemm.html"), HERE / "report.png")
    for name in ("occupancy.png", "launches.png", "report.png"):
        Image.open(HERE / name).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
            HERE / name, optimize=True
        )
