"""A pytest plugin under which every native step runs on a set that this machine may lack.

The tests themselves run as usual, and see the set that --emulate names as the machine's only one.
A plan holds no addresses, so each run's steps and memory can be sent to
tests/cpu/programs/remote.c. That runs in qemu-user for Arm. Qemu lacks x86's later sets, so those
are built on SIMDe's intrinsics. With --every-kernel, the session fails unless each kernel has run.
"""

import bisect
import ctypes
import subprocess
import threading

import numpy as np
import pytest
from helpers.c_programs import ROOT, WARNINGS

from ohai import kernels_build
from ohai._kernels import ffi
from ohai.cpu import kernels
from ohai.cpu.lowering.integer.panels import has_quick_words
from ohai.cpu.machine import Runner
from ohai.cpu.memory.blocks import address
from ohai.cpu.planning.plan import Plan
from ohai.cpu.steps.code import kernels_in

PROGRAMS = ROOT / "tests" / "cpu" / "programs"
KERNELS = kernels.kernel_names()
SETS = {
    name: (machine, vectors)
    for machine, sets in kernels_build.INSTRUCTION_SETS.items()
    for vectors in sets
    for name in kernels_build.set_names([vectors])
}
_unused = set(KERNELS)


def _build(name):
    """The command that runs steps on that set."""
    machine, vectors = SETS[name]
    if machine == "aarch64":
        compiler, emulator = ["aarch64-linux-gnu-gcc", *WARNINGS], ["qemu-aarch64", "-cpu", "max"]
    else:
        compiler, emulator = ["gcc", "-O1", "-w", "-I", str(PROGRAMS / "simde")], []
        vectors = vectors._replace(flags=[flag for flag in vectors.flags if "512" not in flag])
    work = ROOT / "build" / "emulated" / vectors.name
    objects = kernels_build.compile_kernels(compiler, [vectors], work)
    options = ["-O1", "-I", kernels_build.SOURCES, "-static", "-pthread", "-lm", "-o"]
    program = work / "remote"
    subprocess.run([*compiler, PROGRAMS / "remote.c", *objects, *options, program], check=True)
    return [*emulator, program]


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
    def __init__(self, command):
        self._command = command
        self._process = None
        self._lock = threading.Lock()

    def run(self, runner, position):
        plan = np.frombuffer(ffi.buffer(runner._code), np.int64)
        _unused.difference_update(kernels_in(plan[position:]))
        regions = _regions(array for arrays in _held(runner).values() for array in arrays)
        contents = [ctypes.string_at(start, stop - start) for start, stop in regions]
        sizes = len(plan), len(runner.addresses), len(regions), runner._run.scratch_stride
        target = runner.machine.target
        request = [_words(position, *sizes, target.threads, target.isa.number), plan.tobytes()]
        request.append(_words(*(_place(regions, p) for p in runner.addresses.tolist())))
        for (start, _), content in zip(regions, contents, strict=True):
            request += [_words(start, len(content)), content]

        status, *results = self._exchange(b"".join(request), [8, *map(len, contents)])
        for (start, _), content, result in zip(regions, contents, results, strict=True):
            if result != content:  # What has not changed may be read-only.
                ctypes.memmove(start, result, len(result))
        if laps := runner._run.laps:  # The emulator keeps no time, so each part counts as run once.
            laps.calls[0 : laps.parts] = [1] * laps.parts
        return int.from_bytes(status, "little", signed=True)

    def close(self):
        if self._process:
            self._process.communicate()
        self._process = None

    def _exchange(self, request, sizes):
        with self._lock:
            self._process = process = self._process or subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
            process.stdin.write(request)
            process.stdin.flush()
            parts = [process.stdout.read(size) for size in sizes]
            if list(map(len, parts)) != sizes:
                self.close()
                pytest.fail(f"the emulated kernels ended with status {process.returncode}")
            return parts


def _held(runner):
    """The arrays that a runner's slots point into, by who bound them."""
    return vars(runner).setdefault("held", {})


def pytest_addoption(parser):
    parser.addoption("--emulate", choices=list(SETS), required=True, help="the instruction set")
    parser.addoption("--every-kernel", action="store_true", help="each kernel must be run")


def pytest_load_initial_conftests(early_config):
    """Before they list the instruction sets."""
    name = early_config.known_args_namespace.emulate
    number = kernels_build.set_names([SETS[name][1]]).index(name)
    sets = kernels.instruction_sets()
    reference = sets[kernels.REFERENCE]._replace(number=number)
    sets.clear()
    sets.update({name: kernels.InstructionSet.named(name, number), reference.name: reference})
    if not has_quick_words(sets[name]):
        _unused.remove("int8_winograd")


def pytest_configure(config):
    emulator = Emulator(_build(config.option.emulate))
    bind_arrays, bind_plan = Runner.bind, Plan._bind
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
    option = terminalreporter.config.option
    summary = f"{len(KERNELS) - len(_unused)} of {len(KERNELS)} kernels ran as {option.emulate}"
    if _unused and option.every_kernel:
        summary += f"; no test ran {', '.join(sorted(_unused))}"
    terminalreporter.write_line(summary)
