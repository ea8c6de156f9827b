import errno
import hashlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dicd_cli import load_graph
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.io import run_folder
from dicd_cli.io.run_folder import belongs_to_run, check_run_folder, open_run, write_run

FIRST = Graph(("a", "t:1", "alone"), (Edge("a", "t:1", -0.1, 0.3),))
SECOND = Graph(("x", "y"), (Edge("y", "x", 2.0, 0.9),))
NAMES = ["adjacency.csv", "edges.csv", "graph.graphml", "graph.dot"]


@pytest.fixture
def run(tmp_path):
    folder = tmp_path / "deep" / "run"
    write_run(folder, FIRST, {"converged": True})
    return folder


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def add_to_list(folder, name, data):
    report = json.loads((folder / "report.json").read_text())
    report["files"][name] = digest(data)
    (folder / "report.json").write_text(json.dumps(report))


def assert_refused(folder, cause):
    before = snapshot(folder)
    with pytest.raises(InputError, match=f"{cause}.*another --out"):
        check_run_folder(folder)
    with pytest.raises(InputError, match=cause):
        write_run(folder, SECOND, {})
    assert snapshot(folder) == before


def test_a_run_reads_back_whole_and_lists_its_files(run):
    assert load_graph(run) == FIRST
    files = snapshot(run)
    assert json.loads(files.pop("report.json")) == {
        "format_version": 1,
        "converged": True,
        "files": {name: digest(data) for name, data in files.items()},
    }
    assert sorted(files) == sorted(NAMES)


def test_checking_touches_nothing(tmp_path):
    check_run_folder(tmp_path / "new" / "run")
    assert not list(tmp_path.iterdir())


def test_a_file_is_not_a_folder(run):
    with pytest.raises(InputError, match="is not a folder"):
        check_run_folder(run / "edges.csv")


def test_a_new_run_replaces_listed_files_and_leaves_the_users(run):
    (run / "graph.svg").write_text("mine")
    (run / "stale.csv").write_text("old")
    add_to_list(run, "stale.csv", b"old")
    write_run(run, SECOND, {})
    assert load_graph(run) == SECOND
    assert set(snapshot(run)) == {*NAMES, "report.json", "graph.svg"}
    assert belongs_to_run(run / "edges.csv") and belongs_to_run(run / "report.json")
    assert not belongs_to_run(run / "graph.svg")


def test_a_changed_or_missing_file_is_refused(run):
    (run / "edges.csv").write_text("source,target\n")
    assert_refused(run, "'edges.csv' has changed")
    with pytest.raises(InputError, match="Name one of the graph files"):
        load_graph(run)
    (run / "edges.csv").unlink()
    assert_refused(run, "'edges.csv' is missing")


def test_files_that_no_report_lists_are_never_overwritten(run):
    (run / "report.json").unlink()
    assert_refused(run, "which no report.json there lists")
    with pytest.raises(InputError, match="is not a run"):
        load_graph(run)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not valid JSON"),
        ('{"title": "mine"}', "not the report of a dicd run"),
        ('{"format_version": 1, "files": ["edges.csv"]}', "not the report of a dicd run"),
        ('{"format_version": 1, "files": {"a\\u0000": ""}}', "is missing"),
        ('{"format_version": 2, "files": {}}', "Upgrade dicd"),
    ],
)
def test_a_report_that_cannot_be_trusted_is_refused(run, text, cause):
    (run / "report.json").write_text(text)
    assert_refused(run, cause)


@pytest.mark.parametrize("absolute", [False, True])
def test_a_list_cannot_reach_outside_its_folder(run, absolute):
    outside = run.parent / "thesis.txt"
    outside.write_text("mine")
    add_to_list(run, str(outside) if absolute else "../thesis.txt", b"mine")
    assert_refused(run, "not in its folder")
    assert outside.read_text() == "mine"


def test_a_link_is_read_but_not_written_through(run):
    (run / "edges.csv").rename(run.parent / "kept.csv")
    (run / "edges.csv").symlink_to(run.parent / "kept.csv")
    assert load_graph(run) == FIRST
    assert_refused(run, "would follow a link")


def watch_steps(monkeypatch, after_each):
    """Call `after_each` whenever a file has been written, renamed or removed."""

    def watched(step):
        def run(*arguments, **options):
            result = step(*arguments, **options)
            after_each()
            return result

        return run

    for name in ("fsync", "replace", "unlink"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))


def test_a_kill_at_any_step_leaves_one_whole_run_and_no_mixture(run, tmp_path, monkeypatch):
    old, corpses = snapshot(run), []
    watch_steps(
        monkeypatch, lambda: corpses.append(shutil.copytree(run, tmp_path / str(len(corpses))))
    )
    write_run(run, SECOND, {})
    monkeypatch.undo()
    new = snapshot(run)
    assert [load_graph(each) for each in corpses] == [FIRST] * 5 + [SECOND] * 12
    for folder in corpses:
        visible = {path.name: path.read_bytes() for path in folder.glob("[!.]*")}
        assert visible.items() <= old.items() or visible.items() <= new.items()
        write_run(folder, SECOND, {})
        assert snapshot(folder) == new


@pytest.mark.parametrize("last_step", range(17))
def test_an_interrupt_at_any_step_leaves_one_tidy_run(run, monkeypatch, last_step):
    steps = itertools.count()

    def interrupt():
        if next(steps) == last_step:
            raise KeyboardInterrupt

    watch_steps(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_run(run, SECOND, {})
    assert load_graph(run) == (FIRST if last_step < 5 else SECOND)
    assert set(snapshot(run)) == {*NAMES, "report.json"}


def test_a_full_disk_leaves_the_earlier_run(run, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = snapshot(run)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        write_run(run, SECOND, {})
    assert snapshot(run) == before


def test_of_two_runs_saved_at_once_one_remains_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    together = threading.Barrier(2)

    def save(folder, graph):
        together.wait()
        check_run_folder(folder)
        write_run(folder, graph, {"first": graph.nodes[0]}, {graph.nodes[0]: b""})

    with ThreadPoolExecutor(2) as pool:
        for number in range(100):
            folder = tmp_path / str(number // 2)  # new, and then with a run
            list(pool.map(save, [folder] * 2, [FIRST, SECOND]))
            first = (saved := open_run(folder)).report["first"]
            assert saved.graph().nodes[0] == first
            assert set(snapshot(folder)) == {*NAMES, "report.json", first}


@pytest.mark.parametrize("reads_before", range(5))
@pytest.mark.parametrize("is_done", [True, False])
def test_a_write_in_the_midst_of_a_read_gives_one_whole_run(
    run, monkeypatch, reads_before, is_done
):
    def write_during(action):
        reads, read_bytes = itertools.count(), run_folder.read_bytes

        def read(path):
            if next(reads) == reads_before:
                with monkeypatch.context() as patch:
                    if not is_done:
                        patch.setattr(run_folder, "_move_in", lambda _: None)
                    write_run(run, SECOND, {"converged": False})
            return read_bytes(path)

        with monkeypatch.context() as patch:
            patch.setattr(run_folder, "read_bytes", read)
            return action(run)

    saved = write_during(open_run)
    assert saved.graph() == (FIRST if saved.report["converged"] else SECOND)
    write_run(run, FIRST, {})
    write_during(check_run_folder)
    assert load_graph(run) == SECOND


def test_only_writers_wait_for_the_lock_and_only_while_its_holder_lives(run, monkeypatch):
    monkeypatch.setattr(run_folder, "SECONDS_TO_WAIT", 0.1)
    hold = "import filelock, sys\nwith filelock.FileLock(sys.argv[1]): print(flush=True); input()"
    command, before = [sys.executable, "-c", hold, run / ".dicd-lock"], set(snapshot(run))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="Another process has held"):
            write_run(run, SECOND, {})
        check_run_folder(run)
        assert load_graph(run) == FIRST and (run / ".dicd-lock").exists()
        holder.kill()
    write_run(run, SECOND, {})
    assert load_graph(run) == SECOND and set(snapshot(run)) == before


def test_reading_writes_nothing_so_a_folder_may_be_read_only(run):
    os.utime(run, ns=(0, 0))
    assert load_graph(run) == FIRST and belongs_to_run(run / "edges.csv")
    assert run.stat().st_mtime_ns == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_with_no_locks_takes_a_run(run, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", refuse)
    write_run(run, SECOND, {})
    assert load_graph(run) == SECOND and set(snapshot(run)) == {*NAMES, "report.json"}
