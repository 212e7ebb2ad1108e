"""Options and extensions, from the context to the device, and resizing."""

import pytest
from helpers.simulation import assert_computes_chain, build, chain, int32s, on_cpu
from helpers.single_node import normal, table

import ohai
from ohai.devices import CompileOptions, PerformanceMode, Priority
from ohai.errors import ConfigError, DeviceError, ShapeError

BATCHES = {"InputDims": int32s(-1, 4), "DynamicDims": int32s(2, 5)}


def test_every_setting_reaches_the_device(simulate):
    device = simulate()
    extensions = [
        ("BandMode", b"HIAI_BANDMODE_HIGH\0"),
        ("BandMode", b"HIAI_BANDMODE_LOW"),
        ("QuantConfigData", b"\1\0"),
        ("isProfiling", b"true"),
        ("opLayout", b"abs"),
        ("opLayout", b"neg\0"),
        ("NPU_FM_SHARED", b""),
    ]
    build(options={"performance_mode": 4, "priority": 1, "fp16": True, "extensions": extensions})
    assert device.options == CompileOptions(
        1,
        PerformanceMode.EXTREME,
        Priority.LOW,
        True,
        "HIGH",
        b"\1\0",
        "true",
        ("abs", "neg"),
        True,
    )


def test_settings_that_the_device_lacks_are_dropped(simulate):
    device = simulate(features="")
    options = {"performance_mode": 77, "priority": -1, "fp16": True}
    assert not on_cpu(build(options=options, CachePath="/missing", BandMode="fast"))
    assert device.options == CompileOptions()


FAILED_COMPILATIONS = {
    "mode": ({"options": {"performance_mode": 5}}, "performance mode must be 0 to 4, not 5"),
    "priority": ({"options": {"priority": -1}}, "priority must be 0 to 3, not -1"),
    "too many": ({"options": {"extensions": [("opLayout", b"a")] * 201}}, "201 extensions"),
    "no directory": ({"CachePath": "/missing"}, "'/missing' is not a directory"),
    "reserved version": ({"CacheVersion": "4294967295"}, "reserved"),
    "minus one": ({"CacheVersion": " -1st"}, "reserved"),
    "empty quantisation": ({"QuantBuffer": b""}, "QuantBuffer is empty"),
    "refused quantisation": ({"QuantBuffer": b"?"}, "failure at quantize"),
    "wrong rank": ({"InputDims": int32s(-1, 4, 1)}, "3 numbers, and the inputs have 2"),
    "nothing varies": ({"InputDims": int32s(2, 4)}, "at least one -1"),
    "not int32": ({"InputDims": b"-1,4,"}, "5 bytes"),
    "half a group": ({"InputDims": int32s(-1, -1), "DynamicDims": int32s(1, 4, 2)}, "groups of 2"),
}


@table(("arguments", "reason"), FAILED_COMPILATIONS)
def test_a_bad_setting_fails_the_compilation(simulate, arguments, reason):
    simulate(fail="quantize")
    assert reason in on_cpu(build(**arguments))["dense"]
    with pytest.raises(DeviceError, match=reason):
        build(cpu=False, **arguments)


def test_extensions_are_ignored_if_the_device_is_not_used(simulate, capfd):
    simulate(operators="Sin")
    assert_computes_chain(build(CachePath="/missing", AIPP="/missing", InputDims=b"?"))
    assert capfd.readouterr().err == ""


def test_an_unknown_key_is_refused():
    with pytest.raises(ConfigError, match="no extension 'cachepath'"):
        build(device=0, cachepath="/tmp")


@pytest.mark.parametrize(
    "extensions", [{}, {"DynamicDims": int32s(5)}, {"InputDims": int32s(-1, 4)}]
)
def test_a_device_with_fixed_shapes_refuses_to_resize(simulate, extensions):
    simulate()
    model = build(**extensions)
    with pytest.raises(DeviceError, match="InputDims and DynamicDims"):
        model.resize([(5, 4)])
    assert_computes_chain(model)


@pytest.mark.parametrize("features", ["", "dynamic_shapes"])
@pytest.mark.parametrize("batch", [2, -1])
def test_only_the_listed_shapes_are_taken(simulate, batch, features):
    simulate(features=features)
    model = build(chain(batch), cpu=False, **BATCHES)
    assert_computes_chain(model, normal(5, 4))
    with pytest.raises(DeviceError, match=r"allows \[2,4\] or \[5,4\], not \[3,4\]"):
        model.resize([(3, 4)])
    assert model.outputs[0].shape == (5, 3)
    assert_computes_chain(model, normal(2, 4))


def test_a_model_that_could_never_be_resized_on_the_device_is_left_to_the_cpu(simulate):
    simulate()
    model = build(chain(-1))
    assert "InputDims and DynamicDims" in on_cpu(model)["dense"]
    assert_computes_chain(model)


def test_a_device_with_dynamic_shapes_takes_any_and_remembers_a_few(simulate):
    device = simulate(features="dynamic_shapes")
    model = build(chain(-1), cpu=False)
    assert model.inputs[0].shape == (-1, 4)
    assert model.input_allocators == [device.allocator]
    for batch in (1, 2, 3, 2, 1):
        assert_computes_chain(model, normal(batch, 4))
    assert device.counts["compile"] == 3
    for batch in (4, 5, 6, 7, 1):
        assert_computes_chain(model, normal(batch, 4))
    assert device.counts["compile"] == 8
    with pytest.raises(ShapeError, match="node 'dense'"):
        model.resize([(1, 5)])
    assert_computes_chain(model, normal(1, 4))


def test_a_resize_that_fails_to_compile_changes_nothing(simulate):
    simulate(features="dynamic_shapes", fail="compile", fail_after=1)
    model = build(cpu=False)
    with pytest.raises(DeviceError, match="failure at compile"):
        model.resize([(9, 4)])
    assert not on_cpu(model)
    assert_computes_chain(model)


def test_a_shape_that_fell_back_to_the_cpu_does_not_lift_the_list(simulate):
    simulate(fail="compile", fail_after=1)
    model = build(InputDims=int32s(-1, 4), DynamicDims=int32s(2, 5))
    model.resize([(5, 4)])
    assert model.device is None
    with pytest.raises(DeviceError, match="DynamicDims allows"):
        model.resize([(3, 4)])


def test_a_manager_may_declare_the_one_shape_of_a_fixed_device(simulate):
    simulate()
    with ohai.ModelManager() as manager:
        model_id = manager.load(chain(), batch_sizes=[2], context=build().context)
        assert manager.model(model_id).device is not None
        assert_computes_chain(manager.model(model_id))
