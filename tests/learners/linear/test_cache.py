import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from numba.misc import appdirs

from dicd_cli import discover, simulate
from dicd_cli.learners.linear.refined import cache, compilation
from dicd_cli.learners.linear.refined.kernels import Entry


def double(x):
    return 2 * x[0]


def compiles(argument=3):
    """Whether a new process would. The result must be right either way."""
    with mock.patch.object(compilation, "compile_entry", wraps=compilation.compile_entry) as spy:
        assert Entry(double)(np.array([argument])) == 2 * argument
    return spy.called


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """That of NUMBA_CACHE_DIR, which does not exist yet. The usual folders are beside it."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "stated" / "cache"))
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "cache.py"))
    monkeypatch.setattr(appdirs, "user_cache_dir", lambda *_, **__: tmp_path / "user")
    monkeypatch.setattr(cache, "_failures", [])
    return tmp_path / "stated" / "cache"


def in_the_code(data, change):
    start = len(data) // 4
    return data[:start] + change(data[start : start + 512]) + data[start + 512 :]


DAMAGE = {
    "empty": lambda data: b"",
    "cut in the checksum": lambda data: data[:10],
    "cut in half": lambda data: data[: len(data) // 2],
    "a zeroed block": lambda data: in_the_code(data, lambda block: bytes(len(block))),
    "a flipped bit": lambda data: in_the_code(data, lambda x: bytes([x[0] ^ 1]) + x[1:]),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_is_compiled_afresh_and_replaced(folder, damage):
    assert compiles()
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert compiles() and not compiles()
    assert list(folder.iterdir()) == [file] and not cache.unsaved_notes()


def test_the_code_of_another_signature_is_never_run(folder):
    assert compiles(3) and compiles(1.5)
    first, second = folder.iterdir()
    data = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(data)
    assert compiles(3) and compiles(1.5)


def test_other_sources_or_libraries_renew_it(folder, monkeypatch):
    assert compiles()
    monkeypatch.setattr(cache, "_BUILD", (*cache._BUILD, "edited"))
    assert compiles()


def test_a_full_disk_costs_only_a_note(folder, monkeypatch):
    def refuse(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", refuse)
        assert compiles() and not list(folder.iterdir())
    (note,) = cache.unsaved_notes()
    assert "(No space left on device)" in note.message and "NUMBA_CACHE_DIR" in note.message
    assert compiles() and not compiles()


def test_a_run_has_that_note(monkeypatch):
    monkeypatch.setattr(cache, "_failures", [cache.note("cache-unsaved", "No space.")] * 2)
    assert discover(simulate().data, "site").notes.count("No space.") == 1


def test_a_folder_that_cannot_be_made_gives_way_to_the_next(folder, tmp_path):
    folder.parent.write_text("a file")
    (tmp_path / "__pycache__").write_text("a file")
    assert compiles() and not compiles()
    assert len(list((tmp_path / "user").iterdir())) == 1 and not cache.unsaved_notes()


def test_a_read_only_folder_is_read_and_its_damage_is_made_good_elsewhere(folder, monkeypatch):
    def write_elsewhere(contents, write=cache.write_files):
        if any(folder in path.parents for path in contents):
            raise OSError(errno.EROFS, "Read-only file system")
        write(contents)

    assert compiles()
    monkeypatch.setattr(os, "access", lambda *_: False)  # Permissions do not bind root.
    monkeypatch.setattr(cache, "write_files", write_elsewhere)
    assert not compiles()
    next(folder.iterdir()).write_bytes(b"")
    assert compiles() and not compiles()


def test_writers_at_once_leave_each_signature_whole(folder):
    assert compiles(3) and compiles(1.5)
    jobs = [(file.name, file.read_bytes()[32:]) for file in folder.iterdir()] * 4
    together = threading.Barrier(len(jobs))
    for file in folder.iterdir():
        file.unlink()

    def save(job):
        together.wait()
        cache._save(*job)

    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(save, jobs))
    assert not compiles(3) and not compiles(1.5) and len(list(folder.iterdir())) == 2
