"""Redraw every picture beside this file. It needs chromium on PATH: python docs/images/make.py"""

import shutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

HERE = Path(__file__).parent
PROJECT = HERE.parents[1]
WIDTH = 1240
# Each picture of the report runs from the top of one element to the bottom of another.
CUTS = {"report.png": ("header", "#profile-lines"), "timeline.png": (".array", "#occupancy")}


def python(*words: object) -> None:
    subprocess.run([sys.executable, *map(str, words)], check=True, stdout=subprocess.DEVNULL)


def herdsim_run(*words: object) -> None:
    python("-m", "herdsim", "run", *words)


def photograph(report: Path, folder: Path) -> None:
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": WIDTH, "height": 6000})
        page.goto(report.as_uri())
        page.wait_for_selector("body.ready")
        for name, selectors in CUTS.items():
            first, last = (page.locator(selector).bounding_box() for selector in selectors)
            top, bottom = first["y"] - 8, last["y"] + last["height"] + 12
            page.screenshot(
                path=folder / name, clip={"x": 0, "y": top, "width": WIDTH, "height": bottom - top}
            )


if __name__ == "__main__":
    if not shutil.which("chromium"):
        sys.exit("chromium is not on PATH")
    sys.path.insert(0, str(PROJECT / "tests"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        herdsim_run("segment_alloc", "--plot", folder / "occupancy.png")
        (folder / "launches.mlir").write_text(import_module("support.report_runs").launches(4, trips=6))
        herdsim_run(folder / "launches.mlir", "--plot", folder / "launches.png")
        herdsim_run("gemm", "--report", folder / "gemm.html")
        photograph(folder / "gemm.html", folder)
        python(PROJECT / "benchmarks" / "dma_patterns.py", "--device", "npu2", "--out", folder)
        for picture in folder.glob("*.png"):
            small = Image.open(picture).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
            small.save(HERE / picture.name, optimize=True)
    python(PROJECT / "benchmarks" / "accuracy.py", "--docs")
