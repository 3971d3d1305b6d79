import os
import socket
import sys
from pathlib import Path

import psutil
import pytest

from herdsim.sweep import cluster
from support.sweeps import invoke, rows_of, write_script

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore:Setting `dashboard` is discouraged")


@pytest.fixture(scope="module")
def local_cluster(tmp_path_factory):
    import dask

    # Dask runs HTTP servers even without a dashboard, so they are given loopback too.
    settings = {"distributed.scheduler.allowed-failures": 1, "distributed.worker.profile.enabled": False}
    with (
        dask.config.set(settings),
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
            dashboard=False,
            local_directory=str(tmp_path_factory.mktemp("dask")),
            silence_logs=50,
        ) as running,
    ):
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        listening = [
            c for process in family for c in process.net_connections() if c.status == psutil.CONN_LISTEN
        ]
        assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
        yield running


def test_the_cluster_gives_the_same_rows_from_copies_of_the_files(local_cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("AIR_TARGET_DEVICE", "npu1")
    Path("tools").mkdir()
    files = {
        "helper.py": "from tools import sizes",
        "tools/sizes.py": "N = 512",
        "in.txt": "in",
        "more.txt": "more",
    }
    for name, text in {**files, "private.txt": "not sent"}.items():
        Path(name).write_text(text)
    extra = f"""
import helper
args.n = helper.sizes.N
assert (open(args.do).read(), open("more.txt").read()) == ("in", "more")
assert os.path.exists("private.txt") == os.path.realpath(args.do).startswith({str(tmp_path)!r})
assert os.path.exists("private.txt") == helper.__file__.startswith({str(tmp_path)!r})
if args.tile == 1: os._exit(3)
"""
    words = [write_script(".", extra), "--flag", "tile=1,64,128", "--flag", f"do={tmp_path / 'in.txt'}"]
    remote = [*words, "--scheduler", local_cluster.scheduler_address, "--send", "more.txt"]
    there, here = rows_of(*remote), rows_of(*words, "--journal", "local", "-j", 1)
    assert [row["status"] for row in there.values()] == ["ok", "ok", "crashed"]
    assert [row | {"seconds": 0} for row in there.values()] == [row | {"seconds": 0} for row in here.values()]
    assert "2 of 3 points are taken" in invoke(*remote).output
    Path("tools/sizes.py").write_text("N = 1024")
    assert "are taken" not in invoke(*remote).output


def test_a_worker_that_dies_costs_no_point(local_cluster, tmp_path):
    extra = f"""
first = not os.path.exists({str(tmp_path / "died")!r})
if args.do == "always" or first:
    import psutil
    open({str(tmp_path / "died")!r}, "w").close()
    parents = psutil.Process().parents()
    worker = next(parent for parent in parents if "herdsim.sweep.worker" not in parent.cmdline())
    assert worker.ppid() == {os.getpid()}
    worker.kill()
    time.sleep(60)
"""
    words = [write_script(".", extra), "--scheduler", local_cluster.scheduler_address]
    assert [row["status"] for row in rows_of(*words, "--flag", "tile=64,128").values()] == ["ok", "ok"]
    assert Path("died").exists()
    assert "every Dask worker" in rows_of(*words, "--flag", "do=always")["always"]["reason"]


def test_a_worker_with_another_herdsim_stops_the_sweep(local_cluster, monkeypatch):
    monkeypatch.setattr(cluster, "__version__", "0.0.0")
    result = invoke(write_script("."), "--flag", "tile=64", "--scheduler", local_cluster.scheduler_address)
    assert (result.exit_code, "was started with 0.0.0" in result.output) == (2, True)


def test_a_scheduler_that_is_not_there(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        words = [write_script("."), "--flag", "tile=64", "--scheduler", address]
        assert "cannot reach a Dask scheduler" in invoke(*words).output
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "herdsim[dask]" in invoke(*words).output
