"""A pytest plugin under which every native step runs on the NEON kernels, in qemu-user.

The tests themselves run as usual, and see NEON as the machine's one instruction set. A plan holds
no addresses, so each run's steps and memory can be sent to tests/cpu/programs/remote.c. With
--every-kernel, the session fails unless each kernel has run.
"""

import bisect
import ctypes
import subprocess
import threading

import numpy as np
import pytest
from helpers.c_programs import ROOT, WARNINGS

from ohai import kernels_build
from ohai._kernels import ffi, lib
from ohai.cpu import kernels
from ohai.cpu.machine import Runner
from ohai.cpu.memory.blocks import address
from ohai.cpu.planning.plan import Plan

COMPILER = "aarch64-linux-gnu-gcc"
WORK = ROOT / "build" / "neon"
KERNELS = ffi.string(lib.kernel_names).decode().split()
_unused = set(KERNELS)


def _build():
    compiler = [COMPILER, *WARNINGS]
    objects = kernels_build.compile_kernels(compiler, "aarch64", WORK)
    source, program = ROOT / "tests/cpu/programs/remote.c", WORK / "remote"
    options = ["-O1", "-I", kernels_build.SOURCES, "-static", "-pthread", "-lm", "-o", program]
    subprocess.run([*compiler, source, *objects, *options], check=True)
    return program


def _note_kernels(words):
    while len(words):
        kind, tasks, _, length = words[: kernels.HEADER_WORDS]
        body, words = np.split(words[kernels.HEADER_WORDS :], [length])
        if kind == lib.STEP_LANES:
            _note_kernels(body[tasks + 1 :])
        elif kind in (lib.STEP_SERIAL_LOOP, lib.STEP_PARALLEL_LOOP):
            _note_kernels(body[: length // 2])
        elif tasks:
            _unused.discard(KERNELS[kind])


def _regions(arrays):
    """The start and end of each piece of memory, in order. Arrays that overlap are one piece."""
    regions = []
    for start, end in sorted((address(a), address(a) + a.nbytes) for a in arrays if a.nbytes):
        if regions and start < regions[-1][1]:
            regions[-1][1] = max(regions[-1][1], end)
        else:
            regions.append([start, end])
    return regions


def _place(regions, pointer):
    index = bisect.bisect(regions, pointer, key=lambda region: region[0]) - 1
    if index < 0 or pointer > regions[index][1]:
        return -1, 0
    return index, pointer - regions[index][0]


def _words(*numbers):
    return np.array(numbers, np.int64).tobytes()


class Emulator:
    def __init__(self, program):
        self._command = ["qemu-aarch64", program]
        self._process = None
        self._lock = threading.Lock()

    def run(self, runner, position):
        plan = np.frombuffer(ffi.buffer(runner._code), np.int64)
        _note_kernels(plan[position:])
        regions = _regions(array for arrays in _held(runner).values() for array in arrays)
        contents = [ctypes.string_at(start, stop - start) for start, stop in regions]
        sizes = len(plan), len(runner.addresses), len(regions), runner._run.scratch_stride
        request = [_words(position, *sizes, runner._machine.target.threads), plan.tobytes()]
        request.append(_words(*(_place(regions, p) for p in runner.addresses.tolist())))
        for (start, _), content in zip(regions, contents, strict=True):
            request += [_words(start, len(content)), content]

        status, *results = self._exchange(b"".join(request), [8, *map(len, contents)])
        for (start, _), content, result in zip(regions, contents, results, strict=True):
            if result != content:  # What has not changed may be read-only.
                ctypes.memmove(start, result, len(result))
        return int.from_bytes(status, "little", signed=True)

    def close(self):
        if self._process:
            self._process.communicate()
        self._process = None

    def _exchange(self, request, sizes):
        with self._lock:
            self._process = process = self._process or subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=WORK
            )
            process.stdin.write(request)
            process.stdin.flush()
            parts = [process.stdout.read(size) for size in sizes]
            if list(map(len, parts)) != sizes:
                self.close()
                pytest.fail(f"the NEON kernels ended with status {process.returncode}")
            return parts


def _held(runner):
    """The arrays that a runner's slots point into, by who bound them."""
    return vars(runner).setdefault("held", {})


def pytest_addoption(parser):
    parser.addoption("--every-kernel", action="store_true", help="each kernel must be run")


def pytest_load_initial_conftests():
    """Before they list the instruction sets."""
    sets = kernels.instruction_sets()
    reference = sets[kernels.REFERENCE]
    sets.clear()
    sets.update({"neon": kernels.InstructionSet("neon", 0, 4), reference.name: reference})


def pytest_configure(config):
    emulator, bind_arrays, bind_plan = Emulator(_build()), Runner.bind, Plan._bind
    config.add_cleanup(emulator.close)

    def bind(runner, first_slot, arrays):
        _held(runner)[first_slot] = list(arrays)
        bind_arrays(runner, first_slot, arrays)

    def bind_memory(plan, memory):
        bind_plan(plan, memory)
        _held(plan._runner)["plan"] = [memory, *(kept.array for kept in plan._tables.values())]

    Runner.bind, Plan._bind = bind, bind_memory
    Runner.run = lambda runner, position=0: emulator.run(runner, position)


def pytest_sessionfinish(session):
    if _unused and session.config.option.every_kernel:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    summary = f"{len(KERNELS) - len(_unused)} of {len(KERNELS)} kernels ran as NEON"
    if _unused and terminalreporter.config.option.every_kernel:
        summary += f"; no test ran {', '.join(sorted(_unused))}"
    terminalreporter.write_line(summary)
