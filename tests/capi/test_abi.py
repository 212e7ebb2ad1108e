"""What programs compiled against OpenHarmony's headers rely on. None of it may ever change."""

import os
import re
import subprocess

import pytest
from helpers.c_programs import CC, ROOT, WARNINGS, run

from ohai.cli import config

# By prefix, after OH_AI_. A name with a leading * stands for its Get and Set forms.
NDK_FUNCTIONS = {
    "Context": "Create Destroy *ThreadNum *ThreadAffinityMode *ThreadAffinityCoreList "
    "*EnableParallel AddDeviceInfo",
    "DeviceInfo": "Create Destroy *Provider *ProviderDevice GetDeviceType *EnableFP16 *Frequency "
    "*DeviceId *PerformanceMode *Priority AddExtension",
    "Tensor": "Create Destroy Clone *Name *DataType *Shape *Format *Data GetMutableData "
    "GetElementNum GetDataSize SetUserData *Allocator",
    "Model": "Create Destroy Build BuildFromFile Resize Predict GetInputs GetOutputs "
    "GetInputByTensorName GetOutputByTensorName LoadConfig PredictWithConfig *LearningRate "
    "GetWeights UpdateWeights *TrainMode SetupVirtualBatch",
    "TrainCfg": "Create Destroy *LossName *OptimizationLevel",
    "": "GetAllNNRTDeviceDescs GetElementOfNNRTDeviceDescs DestroyAllNNRTDeviceDescs "
    "GetDeviceIdFromNNRTDeviceDesc GetNameFromNNRTDeviceDesc GetTypeFromNNRTDeviceDesc "
    "CreateNNRTDeviceInfoByName CreateNNRTDeviceInfoByType TrainModelBuild "
    "TrainModelBuildFromFile RunStep ExportModel ExportModelBuffer "
    "ExportWeightsCollaborateWithMicro",
}
IN_TREE_FUNCTIONS = {
    "OH_AI_ModelCalcWorkspaceSize",
    "OH_AI_ModelSetWorkspace",
    "OH_AI_ModelRunStep",
    "OH_AI_ModelExportWeight",
}
OTHER_FUNCTIONS = {"OH_AI_Inner_ContextNeedDestroy", "OHAI_LastError"}

ENUMS = {
    "MODELTYPE_": "MINDIR=0 INVALID=-1",
    "DEVICETYPE_": "CPU=0 GPU=1 KIRIN_NPU=2 NNRT=60 INVALID=100",
    "NNRTDEVICE_": "OTHERS=0 CPU=1 GPU=2 ACCELERATOR=3",
    "PERFORMANCE_": "NONE=0 LOW=1 MEDIUM=2 HIGH=3 EXTREME=4",
    "PRIORITY_": "NONE=0 LOW=1 MEDIUM=2 HIGH=3",
    "": "KO0=0 KO2=2 KO3=3 KAUTO=4 KOPTIMIZATIONTYPE=-1 NO_QUANT=0 WEIGHT_QUANT=1 FULL_QUANT=2 "
    "UNKNOWN_QUANT_TYPE=-1 DataTypeInvalid=INT32_MAX DATATYPE_UNKNOWN=0 MAX_SHAPE_NUM=32",
    "FORMAT_": "NCHW=0 NHWC=1 NHWC4=2 HWKC=3 HWCK=4 KCHW=5 CKHW=6 KHWC=7 CHWK=8 HW=9 HW4=10 NC=11 "
    "NC4=12 NC4HW4=13 NCDHW=15 NWC=16 NCW=17",
    "DATATYPE_OBJECTTYPE_": "STRING=12 LIST=13 TUPLE=14 TENSOR=17",
    "DATATYPE_NUMBERTYPE_": "BEGIN=29 BOOL=30 INT8=32 INT16=33 INT32=34 INT64=35 UINT8=37 "
    "UINT16=38 UINT32=39 UINT64=40 FLOAT16=42 FLOAT32=43 FLOAT64=44 END=46",
    "COMPCODE_": "CORE=0 MD=0x10000000 ME=0x20000000 MC=0x30000000 LITE=0xF0000000",
    "STATUS_": "SUCCESS=0 CORE_FAILED=1",
    "STATUS_LITE_": "ERROR=-1 NULLPTR=-2 PARAM_INVALID=-3 NO_CHANGE=-4 SUCCESS_EXIT=-5 "
    "MEMORY_FAILED=-6 NOT_SUPPORT=-7 THREADPOOL_ERROR=-8 UNINITIALIZED_OBJ=-9 MODEL_REBUILD=-12 "
    "OUT_OF_TENSOR_RANGE=-100 INPUT_TENSOR_ERROR=-101 REENTRANT_ERROR=-102 GRAPH_FILE_ERROR=-200 "
    "NOT_FIND_OP=-300 INVALID_OP_NAME=-301 INVALID_OP_ATTR=-302 OP_EXECUTE_FAILURE=-303 "
    "FORMAT_ERROR=-400 INFER_ERROR=-500 INFER_INVALID=-501 INPUT_PARAM_INVALID=-600 "
    "AIPP_NOT_SUPPORTED=-700 AIPP_INFER_ERROR=-701",
}
ENUM_TYPES = (
    "ModelType DeviceType NNRTDeviceType PerformanceMode Priority OptimizationLevel "
    "QuantizationType Format DataType Status"
)
# Each struct's size, and its two fields.
STRUCTS = {
    "TensorHandleArray": (16, "handle_num", "handle_list"),
    "ShapeInfo": (264, "shape_num", "shape"),
    "CallBackParam": (16, "node_name", "node_type"),
}
NAMES = ("types", "status", "data_type", "format", "context", "tensor", "model")
HEADERS = [
    "ohai.h",
    *(f"mindspore/{name}.h" for name in NAMES),
    *(f"include/c_api/{name}_c.h" for name in NAMES),
]


def ndk_functions():
    return {
        f"OH_AI_{prefix}{name.replace('*', verb)}"
        for prefix, names in NDK_FUNCTIONS.items()
        for name in names.split()
        for verb in ("Get", "Set")
    }


def declared_in(header):
    text = run(*CC, "-E", *config.CFLAGS, "-", input=f"#include <{header}>").stdout
    return set(re.findall(r"\b(OH_?AI_\w+)\(", text))


def test_the_library_exports_the_ndk_and_nothing_unprefixed():
    listing = run("nm", "--dynamic", "--defined-only", config.LIBRARY).stdout
    exported = {line.split()[-1] for line in listing.splitlines()}
    assert len(ndk_functions()) == 87
    pinned = ndk_functions() | IN_TREE_FUNCTIONS | OTHER_FUNCTIONS
    assert exported == pinned | declared_in("ohai.h")


def test_each_spelling_declares_its_own_functions():
    assert declared_in("mindspore/model.h") == ndk_functions()
    assert declared_in("include/c_api/model_c.h") == ndk_functions() | IN_TREE_FUNCTIONS


def test_the_library_does_not_link_to_python():
    assert "libpython" not in run("readelf", "--dynamic", config.LIBRARY).stdout


def test_enum_values_and_struct_layouts():
    facts = [
        f"OH_AI_{prefix}{member.replace('=', ' == (uint32_t)')}"
        for prefix, members in ENUMS.items()
        for member in members.split()
    ]
    facts += [f"sizeof(enum OH_AI_{t}) + sizeof(OH_AI_{t}) == 8" for t in ENUM_TYPES.split()]
    facts += ["(OH_AI_Status)-1 > 0", "sizeof(enum OH_AI_CompCode) == 4"]
    for name, (size, first, second) in STRUCTS.items():
        facts.append(f"sizeof(struct OH_AI_{name}) == {size}")
        facts.append(f"offsetof(OH_AI_{name}, {first}) == 0")
        facts.append(f"offsetof(OH_AI_{name}, {second}) == 8")
    source = "#include <mindspore/model.h>\n"
    source += "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    run(*CC, *config.CFLAGS, "-fsyntax-only", "-xc", "-", input=source)


@pytest.mark.parametrize("language", [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]], ids=str)
def test_headers_compile_alone_and_together(language, tmp_path):
    if subprocess.run([*CC, "-E", *language, os.devnull], capture_output=True).returncode:
        pytest.skip("the compiler lacks this language")
    sources = []
    for index, included in enumerate([*([header] for header in HEADERS), HEADERS]):
        sources.append(tmp_path / f"{index}.txt")
        sources[-1].write_text("".join(f'#include "{header}"\n' for header in included))
    run(*CC, *WARNINGS, "-pedantic", *config.CFLAGS, "-fsyntax-only", *language, *sources)

    calls = "int main(void) { return OH_AI_ModelCalcWorkspaceSize(0) || !OHAI_LastError(); }"
    source = sources[-1].read_text() + calls
    run(*CC, *config.CFLAGS, *language, "-", "-o", tmp_path / "a", *config.LIBS, input=source)


def test_the_installed_headers_are_current():
    installed = config.LIBRARY.parents[1] / "include"
    for header in (ROOT / "include").rglob("*.h"):
        assert (installed / header.relative_to(ROOT / "include")).read_text() == header.read_text()
