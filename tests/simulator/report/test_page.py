"""The report in headless Chromium."""

import re
import shutil

import pytest

from herdsim.simulator.report import page as report_page
from support.command import herdsim_command
from support.notebook import served_notebook
from support.report_runs import HOSTILE, chain, doubling, hostile_run, launches, run_text, starved

LEFT, RIGHT = 230, 104
WINDOW = {"width": 1280, "height": 1400}
COLOUR_COUNT = """(canvas, name) => {
  const colour = parseInt(getComputedStyle(canvas).getPropertyValue(name).trim().slice(1), 16);
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let count = 0;
  for (let i = 0; i < data.length; i += 4) count += ((data[i] << 16) | (data[i + 1] << 8) | data[i + 2]) === colour;
  return count;
}"""


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a result's report, or else the one that is there. The page may raise nothing and fetch nothing."""
    page, path, problems = browser.new_page(viewport=WINDOW), tmp_path / "a.html", []
    page.on("pageerror", lambda problem: problems.append(problem))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))

    def visit(result=None, ready="body.ready"):
        if result is not None:
            result.write_report(path)
        page.goto(path.as_uri())
        page.wait_for_selector(ready)
        return page

    yield visit
    page.close()
    assert problems == []


def shown_range(page):
    found = re.match(r"cycles (\S+) to (\S+)", page.locator(".range").first.inner_text())
    return [int(number.replace(",", "")) for number in found.groups()]


def point(page, chart, share, y):
    """Where on the screen a share of the chart's cycles is."""
    canvas = page.locator(f"{chart} .rows")
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    return box["x"] + LEFT + share * (box["width"] - LEFT - RIGHT), box["y"] + y


def painted(page, chart, colour):
    page.evaluate("() => new Promise(requestAnimationFrame)")
    return page.locator(f"{chart} .rows").evaluate(COLOUR_COUNT, colour)


def test_the_page_has_the_verdict_the_tiles_and_their_tables(visit):
    result = run_text(chain([64, 16]))
    page = visit(result)
    assert page.inner_text("#verdict") == "Outputs not checked"
    assert page.inner_text(".lead") == result.bottleneck
    assert "step1" in page.inner_text(".tables:visible")
    page.click("button.tile[data-tile='0,1']")
    tables = page.inner_text(".tables:visible")
    assert "0x00000\t512\tstaged" in tables
    assert "+0 length 128" in tables
    page.mouse.move(*point(page, "#occupancy", 0.5, 93))
    assert page.inner_text("#tip").startswith("staged\n512 B at 0x00000")
    assert "L3 → L2" in page.inner_text("main")


def test_the_timeline_zooms_and_pans(visit):
    result = run_text(doubling(40))
    page = visit(result)
    assert shown_range(page) == [0, result.cycles]
    page.mouse.move(*point(page, "#timeline", 0.25, 9))
    page.mouse.down()
    page.mouse.move(*point(page, "#timeline", 0.5, 9))
    page.mouse.up()
    first, last = shown_range(page)
    assert [first, last] == pytest.approx([result.cycles / 4, result.cycles / 2], rel=0.01)
    page.keyboard.press("d")
    assert shown_range(page)[0] == pytest.approx(first + (last - first) / 5, abs=2)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    painted(page, "#timeline", "--busy")
    assert shown_range(page)[1] - shown_range(page)[0] < 0.8 * (last - first)
    page.click("[data-zoom=all]")
    assert shown_range(page) == [0, result.cycles]


def test_a_long_run_on_32_cores_is_small_and_zooms_to_single_steps(visit, tmp_path):
    page = visit(run_text(doubling(64, (8, 4), points=15), timing_only=True, device="npu2"))
    assert (tmp_path / "a.html").stat().st_size < 3_000_000
    assert page.locator(".notice").count() == 0
    page.select_option("#scope", "all")
    page.locator("[data-zoom=in]").first.evaluate("button => { for (let i = 0; i < 7; i++) button.click(); }")
    assert painted(page, "#timeline", "--busy") > 1000


def test_keys_zoom_about_the_pointer_and_the_tooltip_follows(visit):
    result = run_text(doubling(40))
    page = visit(result)
    page.mouse.move(*point(page, "#timeline", 0.75, 9))
    page.keyboard.press("w")
    assert shown_range(page) == pytest.approx([0.375 * result.cycles, 0.875 * result.cycles], rel=0.01)
    before = page.text_content("#tip")
    page.keyboard.press("a")
    painted(page, "#timeline", "--busy")
    assert page.is_hidden("#tip") or page.text_content("#tip") != before
    page.mouse.move(*point(page, "#occupancy", 0.5, 40))
    assert page.is_visible("#tip")
    page.evaluate("document.body.style.height = '9000px'; scrollBy(0, 600)")
    page.wait_for_selector("#tip", state="hidden")


def test_a_dense_row_has_each_colour_of_the_key_for_its_share_of_the_time(visit):
    result = run_text(doubling(600), timing_only=True, without=["double-buffer"])
    page = visit(result)
    (core,) = (track for track in result.activity if track.kind == "core")
    waits = sum(track.input_cycles for track in result.activity)
    ratio = painted(page, "#timeline", "--input") / painted(page, "#timeline", "--busy")
    assert ratio == pytest.approx(waits / core.busy_cycles, rel=0.15)


def test_launches_have_a_table_and_a_row(visit):
    result = run_text(launches(3))
    page = visit(result)
    assert all(
        launch["bottleneck"] in page.inner_text("#launches") for launch in result.to_dict()["launches"]
    )
    page.mouse.move(*point(page, "#timeline", 0.99, 9))
    assert page.inner_text("#tip").startswith("stage2\n")


def test_descriptors_have_their_trips(visit):
    page = visit(run_text(doubling(7, points=3), timing_only=True))
    assert "+0 length 64\t21\t" in page.inner_text(".tables:visible")


def test_dark_mode_repaints_the_charts(visit):
    page = visit(run_text(doubling()))
    light = (
        painted(page, "#timeline", "--busy"),
        page.evaluate("getComputedStyle(document.body).backgroundColor"),
    )
    page.emulate_media(color_scheme="dark")
    painted(page, "#timeline", "--busy")
    assert painted(page, "#timeline", "--busy") == light[0] > 0
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light[1]


def test_names_stay_text(visit):
    page = visit(hostile_run())
    page.mouse.move(*point(page, "#occupancy", 0.1, 93))
    for selector in ("h1", ".herd", ".tables:visible", ".diagnostic", "#tip"):
        assert HOSTILE in page.text_content(selector)
    assert page.evaluate("[window.hacked, document.images.length, document.scripts.length]") == [None, 0, 2]


def test_a_deadlock_opens_with_its_source_and_shows_the_run_up_to_it(visit, tmp_path):
    (tmp_path / "starved.mlir").write_text(starved())
    herdsim_command("run", tmp_path / "starved.mlir", "--report", tmp_path / "a.html")
    page = visit()
    assert page.inner_text("#verdict") == "Failed: deadlock"
    assert page.inner_text("h2 >> nth=0") == "Diagnostics"
    assert "air.channel.get @feed" in page.inner_text(".at >> nth=0")
    assert "nothing can advance" in page.inner_text(".notice")
    assert painted(page, "#timeline", "--dma") > 0


def test_the_frames_of_results_keep_to_themselves(visit, tmp_path):
    cell = hostile_run()._repr_html_()
    (tmp_path / "a.html").write_text(f"<meta charset=utf-8><h1>Notebook</h1>{cell}{cell}", encoding="utf-8")
    page = visit(ready="iframe")
    for frame in page.main_frame.child_frames:
        frame.wait_for_selector("body.ready")
        assert HOSTILE in frame.text_content("h1")
    assert (len(page.frames), page.locator("h1").count()) == (3, 1)


def test_a_result_and_its_plot_show_themselves_in_jupyter(browser, tmp_path):
    pytest.importorskip("notebook")
    (tmp_path / "a.mlir").write_text(doubling(40))
    cells = "import herdsim\nresult = herdsim.run('a.mlir')\nresult", "result.plot()"
    with served_notebook(tmp_path, *cells) as address, browser.new_page(viewport=WINDOW) as page:
        page.set_default_timeout(120_000)
        page.goto(address)
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )
        page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
        page.wait_for_selector(".jp-RenderedImage img")
        frame = page.wait_for_selector(".jp-OutputArea iframe").content_frame()
        frame.wait_for_selector("body.ready")
        assert frame.inner_text("#verdict") == "Outputs not checked"
        _, cycles = shown_range(frame)
        page.mouse.click(*point(frame, "#timeline", 0.75, 9))
        assert painted(frame, "#timeline", "--busy") > 1000
        page.keyboard.press("w")
        assert shown_range(frame) == pytest.approx([0.375 * cycles, 0.875 * cycles], rel=0.02)
        # To Jupyter, this key means a new cell.
        page.keyboard.press("a")
        assert page.locator(".jp-CodeCell").count() == len(cells)


def test_a_run_that_outgrows_the_page_is_cut_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(report_page, "_FILE_DATA_BYTES", 3000)
    monkeypatch.setattr(report_page.data, "MOST_ROWS", 40_000)
    run_text(doubling(points=100_000), timing_only=True).write_report(tmp_path / "a.html")
    text = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "Only the first" in text
    assert 0 < len(re.search(r'"numbers":"(.*?)"', text)[1]) <= 3000
