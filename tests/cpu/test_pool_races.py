import shutil
import subprocess
from pathlib import Path

import pytest
from helpers.c_programs import CC, WARNINGS, run

from ohai.kernels_build import SOURCES

STRESS = Path(__file__).parent / "programs" / "pool_stress.c"
POOL = SOURCES / "run" / "pool.c"
SANITIZED = [*CC, *WARNINGS, "-O1", "-g", "-pthread", "-fsanitize=thread"]
RACE_FOUND = 66
RELAXED_COUNT = "atomic_fetch_add_explicit(&pool->finished, done, memory_order_relaxed)"


@pytest.fixture(scope="module")
def launcher(tmp_path_factory):
    """What to put before a sanitised program. Older sanitisers need fixed addresses."""
    probe = tmp_path_factory.mktemp("sanitizer") / "probe"
    source = probe.with_suffix(".c")
    source.write_text("int main(void) { return 0; }\n")
    if subprocess.run([*SANITIZED, source, "-o", probe], capture_output=True).returncode:
        pytest.skip(f"{CC[0]} lacks ThreadSanitizer")
    for prefix in [["setarch", "-R"]] * bool(shutil.which("setarch")) + [[]]:
        if subprocess.run([*prefix, probe], capture_output=True).returncode == 0:
            return prefix
    pytest.skip("ThreadSanitizer cannot start on this system")


def stress(launcher, pool, folder, status):
    run(*SANITIZED, "-I", SOURCES, "-I", POOL.parent, STRESS, pool, "-o", folder / "stress")
    options = {"TSAN_OPTIONS": f"halt_on_error=1 exitcode={RACE_FOUND}"}
    return run(*launcher, folder / "stress", status=status, env=options).stderr


def test_the_pool_has_no_race(launcher, tmp_path):
    assert stress(launcher, POOL, tmp_path, 0) == ""


def test_a_pool_that_does_not_publish_its_results_is_caught(launcher, tmp_path):
    weakened = tmp_path / "pool.c"
    weakened.write_text(POOL.read_text().replace("pool->finished += done", RELAXED_COUNT))
    assert "data race" in stress(launcher, weakened, tmp_path, RACE_FOUND)
