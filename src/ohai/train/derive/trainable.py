"""From an inference model to a training one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from ohai.errors import Error, InputError, ModelError
from ohai.format.loss_names import DEFAULT_LOSS_NAMES
from ohai.format.reader import Source, read_graph
from ohai.graph import Graph, Value, dtypes
from ohai.graph.inputs import require_inputs
from ohai.normalize import require_supported
from ohai.ops.generation import Shape
from ohai.passes.editing import with_input_types
from ohai.runtime.model import Model
from ohai.shapes import infer_types
from ohai.support.files import Path, write_atomically
from ohai.support.text import dims, quoted
from ohai.train import export, roles
from ohai.train.derive import forward
from ohai.train.derive.backward import backpropagate, varying
from ohai.train.derive.builder import TermBuilder
from ohai.train.derive.objectives import LOSSES, cross_entropy, has_classes
from ohai.train.derive.terms import Term
from ohai.train.derive.updating import OPTIMIZERS, Settings
from ohai.train.rates import checked_rate
from ohai.train.rebatching import with_batch_size, with_free_batch

_T = TypeVar("_T")

# What a training file declares for a size that its model leaves open.
_SIZE_IF_OPEN = 32


def make_trainable(
    model: Source | Model,
    destination: Path | None = None,
    *,
    loss: str = "cross_entropy",
    optimizer: str = "adam",
    trainable: Iterable[str] | None = None,
    batch_size: int | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    output: str | None = None,
    learning_rate: float | None = None,
    weight_decay: float | None = None,
    momentum: float = 0.9,
    betas: tuple[float, float] = (0.9, 0.999),
    epsilon: float = 1e-8,
    freeze_batch_norm: bool = False,
) -> bytes:
    """The training `.ms` file for an inference model; it is also written to any `destination`.

    Its inputs are the model's and then the labels. `loss` is "cross_entropy", "bce" or "mse", and
    applies to the output named `output`, or to the only one that fits. `optimizer` is "sgd",
    "momentum", "adam" or "adamw". `trainable` holds the names of the weights to train, or patterns
    such as "head.*"; by default all are trained. docs/training.md has the details.
    """
    add_loss, method = _look_up("loss", loss, LOSSES), _look_up("optimizer", optimizer, OPTIMIZERS)
    rate = checked_rate(method.learning_rate if learning_rate is None else learning_rate)
    decay = method.weight_decay if weight_decay is None else weight_decay
    settings = _checked(Settings(momentum, decay, betas, epsilon))

    graph = _network(model.graph if isinstance(model, Model) else read_graph(model))
    graph = _with_shapes(graph, batch_size, input_shapes or {})
    weights = forward.choose_weights(
        graph, [trainable] if isinstance(trainable, str) else trainable
    )
    network_outputs = graph.outputs
    builder = TermBuilder(graph)
    forward.prepare_nodes(builder, weights, freeze_batch_norm)

    if output is None:
        trained = _only_fitting_output(builder, weights, add_loss is cross_entropy)
    else:
        trained = _named_output(graph, output)
    objective = add_loss(builder, _float_term(builder, trained))
    gradients = backpropagate(builder, objective.start, objective.gradient, weights)
    if not gradients:
        raise InputError("the output that the loss reads depends on no weight to be trained")
    builder.scope = "Default/optimizer"
    by_weight = {builder.term(weight): gradient for weight, gradient in gradients.items()}
    method.add_updates(builder, by_weight, builder.constant(rate, name="learning_rate"), settings)

    graph.outputs = [objective.loss.value, *network_outputs]
    graph.prune()
    graph.outputs = [objective.loss.value]
    content = export.training_file(_listing_outputs(graph, network_outputs), DEFAULT_LOSS_NAMES)
    if isinstance(model, Model):
        content = model.sealed(content)
    if destination is not None:
        write_atomically(destination, content)
    return content


def _look_up(role: str, name: str, choices: Mapping[str, _T]) -> _T:
    key = str(name).strip().lower().replace("-", "_")
    if key not in choices:
        raise InputError(f"there is no {role} {quoted(str(name))}; choose {', '.join(choices)}")
    return choices[key]


def _checked(settings: Settings) -> Settings:
    for role in ("momentum", "weight_decay", "epsilon"):
        checked_rate(getattr(settings, role), role)
    if len(settings.betas) != 2 or not all(0 <= beta < 1 for beta in settings.betas):
        raise InputError(f"betas must be two numbers from 0 to below 1, not {settings.betas}")
    return settings


def _network(source: Graph) -> Graph:
    if roles.is_trainable(source, DEFAULT_LOSS_NAMES):
        raise ModelError("the model has a loss or an optimiser already; give it to Trainer")
    require_supported(source)
    return forward.float_network(source)


def _with_shapes(graph: Graph, batch_size: int | None, given: Mapping[str, Sequence[int]]) -> Graph:
    declared = {value: value.type for value in graph.inputs if value.type is not None}
    require_inputs(given, [value.name for value in declared])
    if batch_size is not None and batch_size < 1:
        raise InputError(f"the batch size must be at least 1, not {batch_size}")
    types, is_made_up = [], False
    for value, old in declared.items():
        shape = tuple(given.get(value.name, old.shape))
        if shape[:1] == (-1,):
            shape = (batch_size or _SIZE_IF_OPEN, *shape[1:])
        if -1 in shape:
            shape, is_made_up = tuple(_SIZE_IF_OPEN if n == -1 else n for n in shape), True
        if min(shape, default=1) < 1:
            raise InputError(f"input {quoted(value.name)} cannot be trained as {dims(shape)}")
        types.append(old.with_shape(shape))
    graph = with_input_types(graph, types)
    if is_made_up:
        try:
            infer_types(graph, types)
        except Error as error:
            raise InputError(
                f"the model's open sizes cannot all be {_SIZE_IF_OPEN} ({error}); "
                "give ones that it takes in `input_shapes`"
            ) from None
    return with_free_batch(graph if batch_size is None else with_batch_size(graph, batch_size))


def _named_output(graph: Graph, name: str) -> Value:
    for value in graph.outputs:
        if value.name == name:
            return value
    raise InputError(f"there is no output {quoted(name)}; the model gives {_listed(graph.outputs)}")


def _only_fitting_output(
    builder: TermBuilder, weights: Sequence[Value], needs_classes: bool
) -> Value:
    """If none fits, the last: what is wrong with it will be said."""
    learning = varying(builder, weights)
    fitting = [
        value
        for value in dict.fromkeys(builder.graph.outputs)
        if value in learning
        and builder.knows(value)
        and (not needs_classes or has_classes(builder, builder.term(value)))
    ]
    if len(fitting) > 1:
        raise InputError(f"the loss could read any of {_listed(fitting)}; name one as `output`")
    return (fitting or builder.graph.outputs)[-1]


def _float_term(builder: TermBuilder, output: Value) -> Term:
    found = builder.term(output)
    if found.type.dtype != dtypes.FLOAT32 or found.type.size == 0:
        raise InputError(
            f"output {quoted(output.name)} is {found.type}, and a loss needs float32 values"
        )
    return found


def _listed(values: Iterable[Value]) -> str:
    return ", ".join(quoted(value.name) for value in values)


def _listing_outputs(graph: Graph, outputs: Sequence[Value]) -> Graph:
    """Evaluation gives what the loss nodes read, in order, so a free node reads each output."""
    if roles.eval_outputs(graph, DEFAULT_LOSS_NAMES) == outputs:
        return graph
    listing = Graph(graph.inputs, graph.outputs, graph.ancestors(outputs), graph.name)
    for index, value in enumerate(outputs):
        listing.add(Shape(), value, name=f"{roles.LOSS_SCOPE}/output{index}")
    for node in graph.nodes:
        if node not in listing:
            listing.insert(node)
    return listing
