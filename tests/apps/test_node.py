"""Runs the JavaScript tests: those beside this file, and the example app's."""

import json
import sysconfig
from pathlib import Path

import pytest
from helpers import c_models
from helpers.apps import (
    NODE_HEADERS,
    PROJECT_INCLUDE,
    cmake_build,
    needs,
    needs_node,
    needs_node_headers,
    node,
    node_test,
)
from helpers.c_programs import CC, ROOT, WARNINGS, run

from ohai.cli import config

pytestmark = needs_node

HERE = Path(__file__).parent
EXAMPLE = ROOT / "examples" / "app"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    c_models.write_all(folder)
    (folder / "npu.ini").write_text("[device]\nname = NPU_test\n")
    return folder


@pytest.mark.parametrize("name", ["loading", "predicting", "training"])
def test_mindspore_lite(models, name):
    variables = {"OHAI_SIM_DEVICE": models / "npu.ini"}
    node_test(HERE / "node" / f"{name}.test.mjs", cwd=models, variables=variables)


def test_resources_and_files(rawfile):
    node_test(HERE / "node" / "files.test.mjs", variables={"OHAI_RAWFILE": rawfile})


@needs_node_headers
def test_modules(tmp_path):
    options = [*WARNINGS, *config.CFLAGS, f"-I{NODE_HEADERS}", "-shared", "-fPIC"]
    source, library = HERE / "programs" / "extensions.c", tmp_path / "libextensions.so"
    run(*CC, *options, source, "-o", library, *config.LIBS, "-lace_napi.z")
    (tmp_path / "libdamaged.so").write_text("no library")
    variables = {"OHAI_NATIVE_LIBS": f"{tmp_path / 'missing'}:{tmp_path}"}
    node_test(HERE / "node" / "modules.test.mjs", cwd=ROOT, variables=variables)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The variables with which the example app runs."""
    main, folder = EXAMPLE / "entry" / "src" / "main", tmp_path_factory.mktemp("example")
    cmake_build(main / "cpp", folder, PROJECT_INCLUDE, f"-DCMAKE_CXX_FLAGS={' '.join(WARNINGS)}")
    return {"OHAI_NATIVE_LIBS": folder, "OHAI_RAWFILE": main / "resources" / "rawfile"}


@needs_node_headers
@needs("cmake", "c++")
def test_the_example_app(example):
    node_test(*EXAMPLE.glob("tests/*.test.mjs"), variables=example)


@needs_node_headers
@needs("cmake", "c++")
def test_native_code_is_told_why_it_gets_no_rawfiles(example):
    script = """
        import entry from 'libentry.so';
        const serving = (folder) => {
          process.env.OHAI_RAWFILE = folder;
          return getContext().resourceManager;
        };
        for (const given of [serving(''), serving('/missing'), getContext()]) {
          try { entry.classify(given); } catch {}
        }"""
    assert node("--input-type=module", "-e", script, variables=example).stderr.splitlines() == [
        "ohai: cannot serve rawfiles: OHAI_RAWFILE is not set",
        "ohai: cannot serve rawfiles from '/missing': there is no such folder",
        "ohai: cannot serve rawfiles: the value is no resource manager",
    ]


def test_hilog():
    script = """
        import { hilog } from '@kit.PerformanceAnalysisKit';
        hilog.info(0xff00, 'app', '%{public}s %d %{public}d%% %{public}o %s', '模型', 1, 2n, [3]);
        hilog.debug(0, 'app', '%{public}s, %{public}s', Object.freeze(['one', 'list']));
        hilog.setMinLogLevel(hilog.LogLevel.ERROR);
        hilog.warn(0, 'app', 'dropped');
        hilog.fatal(0, 'app', '%{public}s', hilog.isLoggable(0, 'app', hilog.LogLevel.WARN));"""
    lines = node("--input-type=module", "-e", script).stderr.splitlines()
    assert [line.split(maxsplit=4)[4] for line in lines] == [
        "I A0ff00/app: 模型 <private> 2% [ 3 ] %s",
        "D A00000/app: one, list",
        "F A00000/app: false",
    ]


def test_a_failure_with_a_callback_ends_the_program_with_its_cause():
    script = """
        import mindSporeLite from '@ohos.ai.mindSporeLite';
        mindSporeLite.loadModelFromFile('', () => console.log('called'));"""
    done = node("--input-type=module", "-e", script, status=1)
    assert "the model's path is empty" in done.stderr
    assert done.stdout == ""


def test_strict_mode_finds_no_fault_with_the_module_itself(models):
    script = """
        import mindSporeLite from '@ohos.ai.mindSporeLite';
        const model = await mindSporeLite.loadTrainModelFromFile('trainable.ms', {});
        await model.predict(model.getInputs());
        console.log(model.runStep(model.getInputs()), model.updateWeights(model.getWeights()));"""
    done = node("--input-type=module", "-e", script, cwd=models, variables={"OHAI_STRICT": "1"})
    assert (done.stdout, done.stderr) == ("true true\n", "")


def test_the_sandbox_ends_with_the_process():
    script = "fs.writeFileSync(getContext().filesDir + '/a', ''), getContext().filesDir"
    assert not Path(node("-p", script).stdout.strip()).parent.exists()


def test_arkts_without_esbuild_says_what_to_install(tmp_path):
    (tmp_path / "main.ets").write_text("let x: number = 1;")
    done = node("main.ets", cwd=tmp_path, variables={"NODE_PATH": ""}, status=1)
    assert "npm install --save-dev esbuild" in done.stderr


def test_ohai_config_prints_the_hook():
    config = Path(sysconfig.get_path("scripts")) / "ohai-config"
    hook = run(config, "--node-hook").stdout.strip()
    assert run("node", "--import", hook, "-p", "typeof getContext").stdout == "function\n"


def test_the_benchmark_runs(models):
    times = json.loads(node(ROOT / "benchmarks" / "javascript.mjs", models / "dense.ms").stdout)
    assert list(times) == ["path", "direct", "predict", "withData"]
    assert times["direct"] > 0
