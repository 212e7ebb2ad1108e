"""hilog, rawfile and Node-API's header, as C and C++ programs use them."""

import functools
import re
from pathlib import Path

import pytest
from helpers.apps import LIB, NODE_HEADERS, needs, needs_node_headers
from helpers.c_programs import CC, ROOT, WARNINGS, compile_c, run

from ohai.cli import config

PROGRAMS = Path(__file__).parent / "programs"
LIBS = [*config.LIBS, "-lhilog_ndk.z", "-lrawfile.z"]
CASES = [
    (name, case)
    for name in ("hilog", "rawfile")
    for case in re.findall(r"^CASE\((\w+)\)", (PROGRAMS / f"{name}.c").read_text(), re.MULTILINE)
]


@pytest.fixture(scope="module")
def program(tmp_path_factory, rawfile):
    """Runs a case of a program that is built as if Node were not installed."""
    folder = tmp_path_factory.mktemp("companions")
    options = [*LIBS, "-DOHAI_WITHOUT_NODE"]
    build = functools.cache(lambda name: compile_c(PROGRAMS / f"{name}.c", folder, options))
    return lambda name, case, **env: run(build(name), case, cwd=rawfile.parent, env=env)


@pytest.mark.parametrize(("name", "case"), CASES)
def test_case(program, name, case):
    program(name, case)


def test_log_lines_look_as_on_a_phone(program):
    prefix = r"^\d\d-\d\d \d\d:\d\d:\d\d\.\d{3} +(\d+) +\1 "
    assert re.sub(prefix, "", program("hilog", "lines").stderr, flags=re.MULTILINE) == (
        "D A00000/app: one\nD A00000/app: two\nI A00000/app: 3\nW A00000/app: four\n"
        "E A00000/app: five\nF A00000/app: six\nI A0ff00/tag: seven\n"
    )
    assert program("hilog", "lines", OHAI_HILOG="off").stderr == ""


def test_a_refused_rawfile_is_explained(program, rawfile):
    lines = program("rawfile", "only_the_folder_is_served").stderr.splitlines()
    cause = "it is a link that leads out of the folder"
    assert f"ohai: cannot open the rawfile 'link-out/secret' in '{rawfile}': {cause}" in lines
    assert program("rawfile", "only_the_folder_is_served", OHAI_LOG="off").stderr == ""


@pytest.mark.parametrize(
    ("library", "headers", "count"),
    [
        ("libhilog_ndk.z.so", "hilog/log.h", 8),
        ("librawfile.z.so", "rawfile/*.h", 27 + 1),
        ("libace_napi.z.so", "napi/native_api.h", 3),
    ],
)
def test_a_library_exports_only_what_its_headers_declare(library, headers, count):
    text = "".join(header.read_text() for header in (ROOT / "include").glob(headers))
    declared = set(re.findall(r"\b((?:OH_LOG_[A-Z]+[a-z]|OH_Res|OHAI_|napi_)\w*)\(", text))
    listing = run("nm", "--dynamic", "--defined-only", LIB / library).stdout
    assert {line.split()[-1] for line in listing.splitlines()} == declared
    assert len(declared) == count


@needs("c++")
def test_cpp_gets_libcxx_includes_and_the_functions_that_take_references(tmp_path, rawfile):
    source = """
        extern "C" {
        #include <rawfile/raw_file_manager.h>
        }
        int main() {
          std::vector<float> roots{std::sqrtf(std::numeric_limits<float>::min())};
          assert(std::coshf(0) == std::ldexpf(0.5f, 1));
          auto *resources = OHAI_OpenResourceManager(std::string(".").c_str());
          RawFileDescriptor descriptor;
          memset(&descriptor, 0, sizeof descriptor);
          auto *file = OH_ResourceManager_OpenRawFile(resources, "letters.txt");
          assert(OH_ResourceManager_GetRawFileDescriptor(file, descriptor));
          assert(OH_ResourceManager_ReleaseRawFileDescriptor(descriptor));
          return descriptor.length;
        }"""
    options = ["-std=c++11", "-pedantic", *WARNINGS, *config.CFLAGS]
    run("c++", *options, "-xc++", "-", "-o", tmp_path / "app", *LIBS, input=source)
    run(tmp_path / "app", cwd=rawfile, status=6)


@needs_node_headers
def test_the_declarations_of_node_api_are_those_of_node():
    ours = ROOT / "native" / "node" / "abi.h"
    theirs = [f"-I{NODE_HEADERS}", "-include", "napi/native_api.h"]
    sources = [*ours.parent.glob("*.c"), *(ROOT / "native" / "companions").glob("*.c")]
    run(*CC, *WARNINGS, "-D_GNU_SOURCE", *config.CFLAGS, *theirs, "-fsyntax-only", *sources)

    enums = re.findall(r"enum \{(.*?)\}", ours.read_text(), re.DOTALL)
    numbered = [pair for members in enums for pair in enumerate(re.findall(r"\w+", members))]
    facts = "".join(f'_Static_assert({name} == {i}, "{name}");\n' for i, name in numbered)
    assert "napi_bigint == 9" in facts
    run(*CC, *config.CFLAGS, *theirs, "-fsyntax-only", "-xc", "-", input=facts)
