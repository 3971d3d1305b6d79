"""The IRON page's example runs, and the names that it lists are served."""

import re

from herdsim.aie.names import MODULES
from support.command import run_with_report
from support.manual import DOCS, blocks

PAGE = DOCS / "iron.md"


def test_the_first_design_passes_on_its_own_cxx(tmp_path):
    (tmp_path / "double.py").write_text(blocks(PAGE, "python")[0])
    done, report = run_with_report(tmp_path, tmp_path / "double.py", "--strict")
    assert (done.exit_code, done.stdout.splitlines()[0]) == (0, "PASS!")
    assert report["runs"][0]["kernels"] == [{"name": "twice", "by": "compiled"}]


def test_every_listed_name_is_served():
    rows = re.findall(r"^\| `aie\..*?\| (.*) \|$", PAGE.read_text(), re.MULTILINE)
    listed = {name for row in rows for name in re.findall(r"`@?([A-Za-z]\w*)`", row)}
    known = {name for module, names in MODULES.items() for name in (*module.split("."), *names)}
    assert len(listed) > 60
    assert listed <= known
