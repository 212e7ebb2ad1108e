import numpy as np
from helpers.c_programs import ROOT, compile_c, run
from PIL import Image

from ohai.format.writer import save_model
from ohai.graph import Graph
from ohai.ops.matmul import FullConnection
from ohai.ops.pooling import AvgPoolFusion


def test_the_c_example_names_a_picture(folder):
    """The model stands in for the pretrained one: its first three classes are the colours."""
    graph = Graph()
    colour = graph.add(AvgPoolFusion(global_=True), graph.input("image", (1, 224, 224, 3)))
    graph.outputs = [
        graph.add(FullConnection(), colour, Graph.constant(9 * np.eye(1000, 3), "float32"))
    ]
    save_model(graph, "m.ms")
    (folder / "labels.txt").write_text("red\ngreen\nblue\n" + "other\n" * 997)
    picture = Image.new("RGB", (900, 300), "red")
    picture.paste("blue", (300, 0, 600, 300))
    picture.save("photo.ppm")
    program = compile_c(ROOT / "examples/resnet18/name_photo.c", folder)
    assert run(program, "m.ms", "labels.txt", "photo.ppm").stdout.startswith("100.0%  blue\n")
    assert "PPM" in run(program, "m.ms", "labels.txt", "m.ms", status=1).stderr
