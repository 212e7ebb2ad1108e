from helpers.native_cases import Case, Placed
from helpers.rewritten import kinds
from helpers.single_node import normal, table

LARGE, SMALL = normal(1, 256, 256, 1), normal(1, 16, 16, 1)
POOL = {"kernel_size": (2, 2), "strides": (2, 2)}


def convolution(g, x, source="constant"):
    return g("Conv2DFusion", x, Placed(normal(8, 1, 1, 1), source))


def test_large_layers_join():
    g = Case()
    assert kinds(g, g("MaxPoolFusion", convolution(g, LARGE), **POOL)) == "Chain"


@table(
    ("x", "source", "pool", "shared"),
    {
        "a small result": (SMALL, "constant", POOL, False),
        "variable weights": (LARGE, "variable", POOL, False),
        "a global pool": (LARGE, "constant", {"global_": True}, False),
        "another reader": (LARGE, "constant", POOL, True),
    },
)
def test_near_misses(x, source, pool, shared):
    g = Case()
    y = convolution(g, x, source)
    outputs = [g("MaxPoolFusion", y, **pool), y][: 1 + shared]
    assert kinds(g, *outputs) == "Conv2DFusion MaxPoolFusion"
