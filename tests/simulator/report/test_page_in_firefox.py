"""The report in headless Firefox, which Playwright cannot drive as it is packaged. Its Marionette protocol can."""

import json
import shutil
import socket
import subprocess
import time

import pytest

from support.report_runs import launches, run_text

# Without DNS, the browser's own updates and telemetry go nowhere.
PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "browser.startup.page": 0}
PAINTED = """
  const canvas = document.querySelector("#timeline .rows");
  const busy = parseInt(getComputedStyle(canvas).getPropertyValue("--busy").trim().slice(1), 16);
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return data.filter((red, i) => i % 4 === 0 && ((red << 16) | (data[i + 1] << 8) | data[i + 2]) === busy).length;
"""


class Firefox:
    """Each message is its length, a colon, and JSON."""

    def __init__(self, port):
        self.stream = socket.create_connection(("127.0.0.1", port), timeout=120).makefile("rwb")
        self.receive()
        self.send("NewSession", timeouts={"implicit": 60_000})

    def receive(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, problem, answer = self.receive()
        assert problem is None
        return answer

    def find(self, selector):
        return self.send("FindElement", using="css selector", value=selector)["value"]

    def evaluate(self, script):
        return self.send("ExecuteScript", script=script, args=[])["value"]

    def act(self, kind, *actions):
        self.send("PerformActions", actions=[{"type": kind, "id": kind, "actions": actions}])


@pytest.fixture
def firefox(tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        pytest.skip("firefox is not on PATH")
    (profile := tmp_path / "profile").mkdir()
    settings = (f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(settings))
    command = [
        program,
        "--headless",
        "--marionette",
        "--no-remote",
        "--profile",
        profile,
        "--width",
        "1280",
        "--height",
        "1600",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port, deadline = profile / "MarionetteActivePort", time.monotonic() + 120
            while not (port.exists() and port.read_text()):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            yield Firefox(int(port.read_text()))
        finally:
            process.terminate()


def test_the_page_draws_and_answers_the_pointer_and_the_keys(firefox, tmp_path):
    result = run_text(launches(2, trips=400), timing_only=True)
    result.write_report(tmp_path / "a.html")
    firefox.send("Navigate", url=(tmp_path / "a.html").as_uri())
    firefox.find("body.ready")
    assert firefox.evaluate(PAINTED) > 1000
    firefox.evaluate("document.querySelector('#timeline').scrollIntoView()")
    box = firefox.evaluate(
        "return document.querySelector('#timeline .rows').getBoundingClientRect().toJSON()"
    )
    firefox.act("pointer", {"type": "pointerMove", "x": int(box["right"]) - 110, "y": int(box["top"]) + 9})
    assert firefox.evaluate("return document.querySelector('#tip').textContent").startswith("stage1\n")
    firefox.act("key", {"type": "keyDown", "value": "w"}, {"type": "keyUp", "value": "w"})
    first = firefox.evaluate("return document.querySelector('.range').textContent").split()[1]
    assert int(first.replace(",", "")) == pytest.approx(result.cycles / 2, rel=0.03)
