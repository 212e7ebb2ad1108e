"""Every way in which NDK projects name the libraries, built and installed as one project."""

import shutil

import pytest
from helpers.apps import PROJECT_INCLUDE, cmake_build, needs
from helpers.c_programs import run

pytestmark = needs("cmake")

# Each program includes a header of its library, and calls it.
PROGRAMS = {
    "mindspore": "#include <mindspore/model.h>\nint main(void) { return !OH_AI_ModelCreate(); }",
    "hilog": '#include <hilog/log.h>\nint main(void) { return !OH_LOG_IsLoggable(0, "", 7); }',
    "rawfile": "#include <rawfile/raw_dir.h>\n"
    "int main(void) { return OH_ResourceManager_GetRawFileCount(0); }",
    "napi": "#include <napi/common.h>\nint napi_queue_async_work_with_qos(void *, void *, int);\n"
    "int main(void) { return napi_queue_async_work_with_qos(0, 0, 9) != 1; }",
}
LIBRARIES = {
    "mindspore_lite_ndk": "mindspore",
    "mindspore-lite.huawei": "mindspore",
    "hilog_ndk.z": "hilog",
    "rawfile.z": "rawfile",
    "ace_napi.z": "napi",
}
SPELLINGS = ["{}", "lib{}.so", "{}.so", "-l{}", "${{found_{}}}"]
BUNDLED_LIBRARY = """
project(inner C)
add_library(bundled STATIC data.c)
add_library(entry SHARED entry.c)
target_link_libraries(entry bundled libc++.a)
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cmake")
    lines = ["cmake_minimum_required(VERSION 3.15)", "project(app C)"]
    lines.append("set(CMAKE_INSTALL_RPATH $ORIGIN)")  # A project's own must not displace ohai's.
    for name, program in LIBRARIES.items():
        (folder / f"{name}.c").write_text(PROGRAMS[program])
        lines.append(f"find_library(found_{name} {name} REQUIRED)")
        lines.append(f"add_library(main_{name} OBJECT {name}.c)")
        for i, spelling in enumerate(SPELLINGS):
            lines.append(f"add_executable({name}_{i} $<TARGET_OBJECTS:main_{name}>)")
            lines.append(f"target_link_libraries({name}_{i} {spelling.format(name)})")
            lines.append(f"install(TARGETS {name}_{i})")
    (folder / "inner").mkdir()
    (folder / "inner" / "data.c").write_text("int data; int get(void) { return data; }")
    (folder / "inner" / "entry.c").write_text("int get(void); int entry(void) { return get(); }")
    (folder / "inner" / "CMakeLists.txt").write_text(BUNDLED_LIBRARY)
    (folder / "CMakeLists.txt").write_text("\n".join([*lines, "add_subdirectory(inner)"]))
    cmake_build(folder, folder / "build", PROJECT_INCLUDE)
    run("cmake", "--install", folder / "build", "--prefix", folder / "installed")
    shutil.rmtree(folder / "build")
    return folder / "installed" / "bin"


def test_every_spelling_links_and_runs_once_installed(installed):
    programs = sorted(installed.iterdir())
    assert len(programs) == len(LIBRARIES) * len(SPELLINGS)
    for program in programs:
        run(program, env={})
