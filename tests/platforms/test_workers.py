"""How many threads a process gets, and BLAS's limit, on machines that the tests pretend to be."""

import ctypes
import os
import sys
import threading
from types import SimpleNamespace

import pytest

from funcarr.primitives import blas_limit, workers


@pytest.fixture
def threads(monkeypatch, tmp_path):
    """The count on Linux, given the processors, the files that describe them, and variables."""
    monkeypatch.setattr(workers, "_DEVICES", tmp_path)
    monkeypatch.setattr(workers, "_OWN_GROUPS", tmp_path / "none")

    def count(own, files=(), parent=None, **variables):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        affinity = lambda process: set(parent if process and parent else own)
        with monkeypatch.context() as patch:
            patch.setattr(os, "sched_getaffinity", affinity, raising=False)
            patch.setattr(os, "getppid", lambda: 1)
            patch.setattr(os, "environ", variables)
            return workers.allowed_threads.__wrapped__()

    return count


@pytest.mark.parametrize(
    ("capacities", "own", "count"),
    [
        ([1024] * 8, range(8), 8),
        ([414] * 4 + [1024] * 4, range(8), 4),
        ([381] * 4 + [1024] * 2, range(6), 2),
        ([279] * 4 + [866] * 4 + [1024] * 4, range(12), 8),
        ([414] * 4 + [1024] * 4, range(4), 4),  # held to the little ones
    ],
)
def test_little_cores_are_not_counted(threads, capacities, own, count):
    files = {f"system/cpu/cpu{k}/cpu_capacity": value for k, value in enumerate(capacities)}
    assert threads(own, files) == count
    assert threads(own, files, FUNCARR_NUM_THREADS="7") == 7


@pytest.mark.parametrize(
    ("atoms", "own", "count"),
    [
        ("16-23", range(24), 16),
        ("4,5-7", range(8), 4),
        ("4-11", range(12), 12),
        ("16-23", range(16, 20), 4),
        ("", range(16), 16),
    ],
)
def test_intels_efficiency_cores_count_only_where_they_are_the_most(threads, atoms, own, count):
    assert threads(own, {"cpu_atom/cpus": atoms}) == count


@pytest.mark.parametrize(
    ("tasks", "node", "allotted", "count"),
    [
        ("4", 0, 32, 8),
        ("2(x3),8", 2, 32, 16),
        ("2(x3),8", 3, 32, 4),
        ("16,2(x10)", 0, 32, 2),
        ("4", 0, 12, 3),
        ("64", 0, 32, 1),
        ("", 0, 6, 6),  # a batch script's own process
    ],
)
def test_slurms_unbound_tasks_share_what_it_allots(threads, tasks, node, allotted, count):
    step = {"SLURM_STEP_TASKS_PER_NODE": tasks, "SLURM_NODEID": str(node)}
    assert threads(range(32), **step, SLURM_CPUS_ON_NODE=str(allotted)) == count


def test_a_bound_task_keeps_all_of_its_processors(threads):
    step = {"SLURM_STEP_TASKS_PER_NODE": "4", "SLURM_CPUS_ON_NODE": "32"}
    assert threads(range(8), parent=range(32), **step) == 8


@pytest.mark.parametrize(
    ("levels", "count"),
    [
        ([], 10),
        ([("Standard", 10)], 10),
        ([("Performance", 4), ("Efficiency", 6)], 4),
        ([("Super", 4), ("Performance", 6)], 10),
    ],
)
def test_apples_efficiency_cores_are_not_counted(monkeypatch, levels, count):
    settings = {"hw.nperflevels": bytes(ctypes.c_int(len(levels)))} if levels else {}
    for k, (name, cores) in enumerate(levels):
        settings[f"hw.perflevel{k}.name"] = name.encode() + b"\0"
        settings[f"hw.perflevel{k}.logicalcpu"] = bytes(ctypes.c_int(cores))

    def sysctlbyname(name, value, size, *_):
        if name.decode() not in settings:
            return -1
        value.raw, size[0] = settings[name.decode()], len(settings[name.decode()])
        return 0

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(sysctlbyname=sysctlbyname))
        patch.setattr(os, "cpu_count", lambda: 10)
        patch.setattr(os, "environ", {})
        patch.delattr(os, "sched_getaffinity", raising=False)
        assert workers.allowed_threads.__wrapped__() == count


class Accelerate(threading.local):
    """Its setting is the calling thread's: 0 for many threads, and 1 for one."""

    setting = 0

    def BLASGetThreading(self):
        return self.setting

    def BLASSetThreading(self, setting):
        self.setting = setting


def test_accelerate_is_limited_in_each_thread_and_gets_its_setting_back(monkeypatch):
    accelerate, seen = Accelerate(), []
    monkeypatch.setattr(blas_limit, "_accelerate", lambda: accelerate)

    def enter_and_leave():
        with blas_limit.one_thread:
            seen.append(accelerate.setting)
        seen.append(accelerate.setting)

    with blas_limit.one_thread:
        other = threading.Thread(target=enter_and_leave)
        other.start(), other.join()
        enter_and_leave()
    assert [*seen, accelerate.setting] == [1, 0, 1, 1, 0]


@pytest.mark.parametrize(("library", "is_used"), [(Accelerate(), True), (object(), False)])
def test_an_accelerate_from_before_macos_15_is_left_alone(monkeypatch, library, is_used):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(ctypes, "CDLL", lambda _: library)
        assert blas_limit._accelerate.__wrapped__() is (library if is_used else None)
