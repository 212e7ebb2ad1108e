"""Download a pretrained ResNet-18, and write resnet18.onnx, resnet18.ms and labels.txt.

    python prepare.py FOLDER

Needs onnx, huggingface_hub and safetensors. The ONNX graph is built straight from the
checkpoint, so PyTorch is not needed.
"""

import argparse
import json
import os
from pathlib import Path

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

import ohai

WEIGHTS = "timm/resnet18.a1_in1k"
# Any ImageNet classifier's config names the same thousand classes.
LABELS = "microsoft/resnet-50"


class Network:
    def __init__(self, weights):
        self.weights = weights
        self.nodes = []

    def add(self, operator, name, *inputs, **attributes):
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def convolution(self, x, name, norm, stride=1):
        """With its batch norm."""
        kernel = f"{name}.weight"
        pads = [self.weights[kernel].shape[-1] // 2] * 4
        x = self.add("Conv", name, x, kernel, strides=[stride] * 2, pads=pads)
        statistics = (
            f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")
        )
        return self.add("BatchNormalization", norm, x, *statistics)

    def block(self, x, name):
        stride = 2 if f"{name}.downsample.0.weight" in self.weights else 1
        y = self.convolution(x, f"{name}.conv1", f"{name}.bn1", stride)
        y = self.convolution(self.add("Relu", f"{name}.act1", y), f"{name}.conv2", f"{name}.bn2")
        if stride > 1:
            x = self.convolution(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.add("Relu", name, self.add("Add", f"{name}.sum", x, y))


def resnet18(weights):
    net = Network(weights)
    x = net.add("Relu", "act1", net.convolution("image", "conv1", "bn1", stride=2))
    x = net.add("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for layer in range(1, 5):
        x = net.block(net.block(x, f"layer{layer}.0"), f"layer{layer}.1")
    x = net.add("Flatten", "features", net.add("GlobalAveragePool", "pool", x))
    net.add("Gemm", "logits", x, "fc.weight", "fc.bias", transB=1)

    used = {name for node in net.nodes for name in node.input}
    graph = helper.make_graph(
        net.nodes,
        "resnet18",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 224, 224])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [1, 1000])],
        [numpy_helper.from_array(array, name) for name, array in weights.items() if name in used],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    source = folder / "resnet18.onnx"
    onnx.save(resnet18(load_file(hf_hub_download(WEIGHTS, "model.safetensors"))), source)
    ohai.convert(source, folder / "resnet18.ms", verify=True)

    names = json.loads(Path(hf_hub_download(LABELS, "config.json")).read_bytes())["id2label"]
    lines = (f"{names[str(index)]}\n" for index in range(len(names)))
    (folder / "labels.txt").write_text("".join(lines), encoding="utf-8")
    print(f"Wrote resnet18.onnx, resnet18.ms and labels.txt in {folder}")


if __name__ == "__main__":
    main()
