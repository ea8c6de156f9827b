"""Kernels are plain Python too, so the interpreter is the reference for their machine code."""

import copy
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

from dicd_cli import discover, simulate
from dicd_cli.learners.linear.refined.algebra import factorise, solve_lower, solve_upper, substitute
from dicd_cli.learners.linear.refined.kernels import Bound, Entry, Record, call, padded


@dataclass(frozen=True, eq=False)
class Inner(Record):
    cube: np.ndarray
    flags: np.ndarray
    scale: float


@dataclass(frozen=True, eq=False)
class Outer(Record):
    count: int
    inner: Inner
    function: Bound


@Entry
def read(inner, a, b):
    inner.flags[b] = True
    row = inner.cube[a][b]
    return inner.scale * (row[1:][0] + inner.cube[a, b, 3] + len(row[1:3]))


@Entry
def relay(outer, a):
    return call(outer.function, a, outer.count) + outer.inner.scale


@Entry
def solve(gram, rows, vector, squares):
    size = len(gram)
    pivot = factorise(gram, size)
    substitute(gram, rows, size, squares, size)
    solve_lower(gram, vector, size)
    solve_upper(gram, vector, size)
    return pivot


def inner():
    return Inner(np.arange(24, dtype=np.int32).reshape(2, 3, 4), np.zeros(3, bool), 0.5)


@pytest.fixture(autouse=True)
def own_cache(request, tmp_path, monkeypatch):
    """The cache knows the package's sources, and not this file."""
    if "later_run" not in request.node.name:
        monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))


def test_records_and_bound_entries_give_what_python_does():
    record = inner()
    outer = Outer(2, record, read.bind(record, 0, 0))
    assert relay(outer, 1) == read.function(inner(), 1, 2) + 0.5 == 23.5
    assert record.flags.tolist() == [False, False, True]


def test_a_copy_of_a_record_has_its_own_memory():
    read(first := inner(), 0, 0)
    read(second := copy.deepcopy(first), 0, 1)
    assert not first.flags[1] and second.flags[1]


@pytest.mark.parametrize("size", [1, 7, 8, 9, 16, 17, 27])
def test_the_factor_solves_as_numpy_does(size):
    values = np.random.default_rng(size).normal(size=(size, 2 * size))
    matrix, vector = values @ values.T, values[:, 0].copy()
    gram, rows, squares = padded(size, size), padded(size, size), padded(size)
    gram[:, :size], rows[:, :size] = np.triu(matrix), np.eye(size)
    inverse = np.linalg.inv(matrix)
    assert solve(gram, rows, vector, squares) == pytest.approx(1 / inverse[-1, -1])
    np.testing.assert_allclose(vector, inverse @ values[:, 0])
    np.testing.assert_allclose(squares[:size], inverse.diagonal())


def test_a_later_run_does_not_import_numba():
    discover(simulate().data, "site")
    run = "import sys, dicd_cli as d; d.discover(d.simulate().data, 'site'); print(*sys.modules)"
    assert "numba" not in subprocess.check_output([sys.executable, "-c", run], text=True).split()
