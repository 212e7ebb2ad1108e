"""Raw images through the simulated device's preprocessing."""

import json

import numpy as np
import pytest
from helpers.simulation import build
from helpers.single_node import floats, table

import ohai
from ohai.devices import NoPreprocessingError, PreprocessingError
from ohai.errors import DeviceError
from ohai.graph import Format, Graph
from ohai.ops.unary import Abs, Neg

RAW = np.arange(4 * 5 * 3, dtype=np.uint8).reshape(1, 4, 5, 3)
CROP = "crop_func:load_start_pos_h=1,load_start_pos_w=2,crop_size_h=2,crop_size_w=2"
CROPPED = RAW[:, 1:3, 2:4]
ARGB = np.concatenate([np.full_like(CROPPED[..., :1], 255), CROPPED], -1)


def negation(shape=(1, 2, 2, 3), layout=Format.NHWC):
    graph = Graph()
    graph.outputs = [graph.add(Neg(), graph.input("image", shape, format=layout))]
    return graph


def seen_by(model, settings, image=RAW):
    return -model.run([image], preprocessing=settings)[0]


CONVERSIONS = {
    "crop": (CROP, RAW, CROPPED),
    "flat bytes": (f"input_para:src_h=4,src_w=5;{CROP}", RAW.ravel(), CROPPED),
    "swap": (f" {CROP} ; swap_func: rbuv_swap_switch = TRUE ;", RAW, CROPPED[..., ::-1]),
    "alpha first": ("swap_func:ax_swap_switch=true,rbuv_swap_switch=false", ARGB, CROPPED),
    "mean and scale": (
        "dtc_func:mean_chn_0=10,min_chn_0=1.5,var_reci_chn_0=.5,var_reci_chn_2=-2e0",
        CROPPED.copy(),
        (CROPPED - floats([11.5, 0, 0])) * [0.5, 1, -2],
    ),
}


@table(("settings", "image", "expected"), CONVERSIONS)
def test_conversion(simulate, settings, image, expected):
    simulate()
    np.testing.assert_array_equal(seen_by(build(negation()), settings, image), expected)
    planar = build(negation((1, 3, 2, 2), Format.NCHW))
    np.testing.assert_array_equal(seen_by(planar, settings, image), expected.transpose(0, 3, 1, 2))


def test_each_input_has_its_block(simulate):
    simulate()
    graph = negation()
    graph.outputs.append(graph.add(Abs(), graph.input("scale", (1,))))
    image, scale = build(graph).run([RAW, floats([-2])], preprocessing=f"{CROP}!")
    assert (image.tolist(), scale.tolist()) == ((-CROPPED.astype(float)).tolist(), [2])


def test_the_file_gives_defaults_that_one_run_can_override(simulate, tmp_path):
    simulate(features="preprocessing, dynamic_shapes")
    defaults = {"crop_func": {"load_start_pos_h": 2}, "swap_func": {"rbuv_swap_switch": True}}
    (tmp_path / "aipp.json").write_text(json.dumps([defaults]), "utf-8-sig")
    model = build(negation(), AIPP=str(tmp_path / "aipp.json"))
    np.testing.assert_array_equal(seen_by(model, CROP), CROPPED[..., ::-1])
    np.testing.assert_array_equal(seen_by(model, "input_para:src_h=4"), RAW[:, 2:, :2, ::-1])
    np.testing.assert_array_equal(-model.predict(CROPPED)[0], CROPPED)
    with pytest.raises(DeviceError, match="AIPP cannot be resized"):
        model.resize([(2, 2, 2, 3)])


REJECTED = {
    "group": ("resize_func:size=2", RAW, "'resize_func' is not one of the groups"),
    "key": ("crop_func:src_h=4", RAW, "crop_func has no key 'src_h'"),
    "switch": ("swap_func:ax_swap_switch=2", RAW, "true or false"),
    "number": ("dtc_func:mean_chn_0=nan", RAW, "must be a number"),
    "negative": ("crop_func:load_start_pos_h=-1", RAW, "whole number"),
    "blocks": (f"{CROP}!{CROP}", RAW, "2 blocks"),
    "outside": ("crop_func:load_start_pos_w=4", RAW, "crop of 2 at 4 passes src_w, 5"),
    "uncropped": ("input_para:src_h=4,src_w=5", RAW, "crop_size_h must be the input's 2, not 4"),
    "size": (f"input_para:src_h=7;{CROP}", RAW, r"60 bytes are not \[1,7,5\] pixels"),
    "floats": (CROP, RAW.astype(np.float32), "needs a uint8 image"),
    "channels": (CROP, RAW[..., :2].copy(), "2 channels, not 3"),
    "no alpha": (f"{CROP};swap_func:ax_swap_switch=true", RAW, "needs 4 channels"),
}


@table(("settings", "image", "message"), REJECTED)
def test_rejected_settings(simulate, settings, image, message):
    simulate()
    with pytest.raises(PreprocessingError, match=message):
        seen_by(build(negation()), settings, image)


@pytest.mark.parametrize(
    "content", [None, "", "{}", "[]", "[1]", '[{"crop_func": ["crop_size_h"]}]', '[{"csc": {}}]']
)
def test_a_refused_file_fails_the_build_although_the_cpu_is_listed(simulate, tmp_path, content):
    simulate()
    if content is not None:
        (tmp_path / "aipp.json").write_text(content)
    with pytest.raises(DeviceError, match="cannot use the AIPP file"):
        build(negation(), AIPP=str(tmp_path / "aipp.json"))


def test_without_the_feature(simulate, tmp_path):
    simulate(features="")
    for model in (build(negation()), ohai.Model(negation())):
        with pytest.raises(NoPreprocessingError):
            seen_by(model, CROP)
    (tmp_path / "aipp.json").write_text("[{}]")
    with pytest.raises(DeviceError, match="no image preprocessing"):
        build(negation(), AIPP=str(tmp_path / "aipp.json"))
