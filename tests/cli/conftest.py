import numpy as np
import pytest
from helpers.command_line import ohai, write_classifier
from helpers.single_node import normal


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def net(folder):
    """Writes net.onnx, net.ms, and the input x.npy and x.bin. Gives the source's scores."""
    import onnxruntime

    write_classifier("net.onnx")
    ohai("convert", "net.onnx")
    x = normal(1, 8, 8, 3)
    np.save("x.npy", x)
    x.tofile("x.bin")
    return onnxruntime.InferenceSession("net.onnx").run(None, {"image": x.transpose(0, 3, 1, 2)})[0]
