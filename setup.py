"""Adds the compiled parts to the build. The metadata is in pyproject.toml."""

import runpy
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
SOURCE = ROOT / "src" / "ohai"


class BuildNative(build_ext):
    """Runs ohai's own builders, by path: the package cannot be imported before it is built."""

    def run(self):
        in_place = self.editable_mode or self.inplace
        package = SOURCE if in_place else Path(self.build_lib).resolve() / "ohai"
        # In place, the objects go where `make build` looks for them.
        work = ROOT / "build" / "native" if in_place else Path(self.build_temp).resolve()
        build_capi = runpy.run_path(str(SOURCE / "capi_build.py"))["build_capi"]
        build_kernels = runpy.run_path(str(SOURCE / "kernels_build.py"))["build_kernels"]
        build_capi(package, work, in_place=in_place)
        build_kernels(package, work)


setup(
    # Named only so that the wheel is tagged as compiled, and for the stable ABI.
    ext_modules=[
        Extension(name, [], py_limited_api=True) for name in ("ohai._capi", "ohai._kernels")
    ],
    cmdclass={"build_ext": BuildNative},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
