"""A model built for training: outputs for each mode, and tensors that show the weights."""

from __future__ import annotations

from collections.abc import Sequence

from ohai.capi.arrays import describe, model_tensor, show, view
from ohai.capi.boundary import Refusal, Status, forgive
from ohai.capi.instance import Instance
from ohai.capi.misuse import STRICT
from ohai.capi.ports import Ports
from ohai.capi.shortcut import Shortcut
from ohai.capi.tensor import NdkTensor, element_size, spell
from ohai.format.encryption import Key
from ohai.format.reader import Source
from ohai.graph import Array, TensorType
from ohai.runtime.context import Context
from ohai.runtime.model import Model
from ohai.support.text import decode
from ohai.train import NotTrainable, Trainer, WrongWeightType


class TrainingInstance(Instance):
    can_train = True
    engine: Trainer

    def __init__(self, engine: Trainer, shortcut: Shortcut) -> None:
        super().__init__(engine, shortcut)
        self._outputs_of = {False: self.outputs, True: Ports(engine.outputs_of(True), (), shortcut)}
        self.weights = [
            model_tensor(name, data.dtype, data.shape, format)
            for name, data, format in engine.weights
        ]
        for weight in self.weights:
            weight.state.is_weight = True
        self._show_weights()
        for tensor in self.inputs.tensors:  # As on a phone, a step can run at once.
            if tensor.has_size:
                _allocate(tensor)

    def set_training(self, training: bool) -> None:
        if training and self.engine.training and self.engine.pending_steps:
            forgive(
                "virtual-batch",
                "on a phone, setting train mode again restarts the virtual batch's count, "
                "so that its update may never come; set the mode once",
            )
        self.engine.training = training
        self.outputs = self._outputs_of[training]

    def update_weights(self, tensors: Sequence[NdkTensor]) -> None:
        try:
            self.engine.update_weights([(decode(t.name), _contents(t)) for t in tensors])
        except WrongWeightType as error:
            raise Refusal(Status.PARAM_INVALID, str(error)) from None
        self.follow_engine()
        self._show_weights()

    def follow_engine(self) -> None:
        self.inputs.follow(self.engine.inputs)
        for training, outputs in self._outputs_of.items():
            outputs.follow(self.engine.outputs_of(training))

    def end(self) -> None:
        self.inputs.end()
        for outputs in self._outputs_of.values():
            outputs.end()
        for weight in self.weights:
            weight.end()

    def _show_weights(self) -> None:
        for tensor, weight in zip(self.weights, self.engine.weights, strict=True):
            show(tensor, weight.data)


def build_for_training(
    source: Source,
    context: Context,
    weights_dir: str | None,
    key: Key | None,
    loss_names: Sequence[str],
    shortcut: Shortcut,
) -> Instance:
    """A file with nothing to train is built for inference, as on OpenHarmony."""
    try:
        trainer = Trainer(
            source, context=context, weights_dir=weights_dir, loss_names=loss_names, key=key
        )
    except NotTrainable:
        return Instance(Model(source, context=context, weights_dir=weights_dir, key=key), shortcut)
    return TrainingInstance(trainer, shortcut)


def _allocate(tensor: NdkTensor) -> None:
    if STRICT:
        from ohai.capi.strict.runs import new_buffer

        new_buffer(tensor.handle)
    tensor.ensure_data()


def _contents(tensor: NdkTensor) -> Array | TensorType:
    if not tensor.has_size:
        status = Status.ERROR if element_size(tensor.data_type) else Status.PARAM_INVALID
        raise Refusal(status, f"{tensor} is {spell(tensor.data_type, tensor.shape)}")
    tensor.require_within_room()
    info = describe(tensor)
    # A copy, because the tensor may itself be a view of a weight that is about to change.
    return view(tensor, info.dtype, info.shape).copy() if tensor.address else info.type
