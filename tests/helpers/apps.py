"""Building and running apps, where this machine has the tools."""

import os
import shutil
import subprocess

import pytest
from helpers.c_programs import ROOT, run

from ohai.cli import config

LIB = config.LIBRARY.parent
PROJECT_INCLUDE = f"-DCMAKE_PROJECT_INCLUDE={LIB}/cmake/ohai/ohai-config.cmake"


def needs(*tools):
    missing = [tool for tool in tools if not shutil.which(tool)]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")


def _node_headers():
    if not shutil.which("node"):
        return None
    ask = "path.join(process.execPath, '../../include/node')"
    folder = subprocess.run(["node", "-p", ask], capture_output=True, text=True).stdout.strip()
    return folder if os.path.exists(f"{folder}/node_api.h") else None


NODE_HEADERS = _node_headers()
needs_node_headers = pytest.mark.skipif(not NODE_HEADERS, reason="Node's headers are not installed")
needs_node = pytest.mark.skipif(
    not (shutil.which("node") and (ROOT / "node_modules" / "esbuild").exists()),
    reason="needs Node.js 20, and the packages that `make test` then installs",
)


def cmake_build(source, folder, *options):
    run("cmake", "-S", source, "-B", folder, *options)
    run("cmake", "--build", folder)


def node(*arguments, variables=(), **options):
    environment = os.environ | dict(variables)
    return run(
        "node", "--import", config.NODE_HOOK.as_uri(), *arguments, env=environment, **options
    )


def node_test(*files, **options):
    """Runs files of tests. The report goes to stderr, which a failure shows."""
    reporting = ["--test-reporter=dot", "--test-reporter-destination=stderr"]
    reporting += ["--test-reporter=tap", "--test-reporter-destination=stdout"]
    assert "\n# pass 0\n" not in node("--test", *reporting, *files, **options).stdout
