"""A model that can also take training steps."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from ohai.cpu import Memory, Observer
from ohai.errors import DeviceError, InputError, UnsupportedError
from ohai.graph import Array, Graph, TensorType, Value, dtypes
from ohai.ops.normalization import FusedBatchNorm
from ohai.runtime.context import Context
from ohai.runtime.loading import Source
from ohai.runtime.model import Model
from ohai.runtime.tensor import TensorInfo
from ohai.support.files import Path, write_atomically
from ohai.train import batches, export, modes, roles
from ohai.train.errors import NotTrainable
from ohai.train.graphs import read_graph, with_input_types
from ohai.train.rates import Rates, checked_rate
from ohai.train.rebatching import with_batch_size
from ohai.train.stepper import Stepper
from ohai.train.weights import Changes, NewWeights, Weight, weights_of, with_own_variables

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from ohai.devices.allocator import Allocator


class Trainer(Model):
    """A training `.ms` model, from a path, its bytes or a `Graph`. It always runs on the CPU.

    As a `Model` it is the network without its loss, until `training` is set: then `run` and
    `predict` take a step. `step`, `fit` and `evaluate` do the same in either mode.

    >>> trainer = Trainer(make_trainable("digits.ms", batch_size=32))
    >>> trainer.fit(images, labels, epochs=10)
    >>> trainer.export("tuned.ms")
    """

    def __init__(
        self,
        source: Source,
        threads: int | None = None,
        *,
        context: Context | None = None,
        weights_dir: Path | None = None,
        loss_names: Iterable[str] = roles.DEFAULT_LOSS_NAMES,
    ) -> None:
        graph = read_graph(source, weights_dir)
        self._loss_names = _names(loss_names)
        if not roles.is_trainable(graph, self._loss_names):
            raise NotTrainable(
                "this is an inference model, with no loss or optimiser; "
                "ohai.train.make_trainable adds them"
            )
        if graph.subgraphs:
            raise UnsupportedError("a model with control flow cannot be trained")
        if context and not context.cpu:
            raise DeviceError("training runs on the CPU, which the context does not list; add it")
        self._whole = with_own_variables(graph)
        self._training = False
        self._workspace: Array | None = None
        self._rates = Rates(self._whole)
        self._file_rates = [(rate, rate.copy()) for rate in self._rates.stored]
        self._file_momenta = {
            node.outputs[0]: node.op.momentum
            for node in self._whole.nodes
            if isinstance(node.op, FusedBatchNorm) and roles.learns_statistics(node)
        }
        self._momenta = {y: np.array(m, dtypes.FLOAT32) for y, m in self._file_momenta.items()}
        on_cpu = (context or Context())._replace(device=None)
        super().__init__(self._evaluation(self._whole), threads, context=on_cpu)
        self._stepper = self._new_stepper(self._whole, 1)

    def __getstate__(self) -> NoReturn:
        raise UnsupportedError("a Trainer cannot be pickled; send its export_bytes() instead")

    # Training from Python

    def step(self, /, *arrays: ArrayLike, **named: ArrayLike) -> float:
        """Train on one batch of data and labels. Gives the loss from before the update."""
        with self._lock:
            self.require_known_shapes()
            given = zip(self._in_order(arrays, named), self.inputs, strict=True)
            return self._loss_of_step([batches.as_batch(array, info) for array, info in given])

    def fit(
        self,
        *arrays: ArrayLike,
        epochs: int = 1,
        shuffle: bool = True,
        seed: int | None = None,
        progress: bool | None = None,
    ) -> list[float]:
        """Train on an array per input, with a sample in each row. Gives each epoch's mean loss.

        The progress bar shows by default if stderr is a terminal.
        """
        if epochs < 0:
            raise InputError(f"epochs must not be negative, and is {epochs}")
        with self._lock:
            self.require_known_shapes()
            samples = batches.Samples(self._in_order(arrays, {}), self.inputs)
            losses = batches.run_epochs(
                self._loss_of_step, samples, epochs, shuffle, seed, progress
            )
            self._stepper.flush()
            return losses

    def evaluate(self, *arrays: ArrayLike) -> list[Array]:
        """The network's outputs for any number of samples. The labels may be left out."""
        with self._lock:
            self.require_known_shapes()
            inputs = self.inputs
            used = [i for i, value in enumerate(self.graph.inputs) if self.graph.is_used(value)]
            if len(arrays) != len(used):
                arrays = tuple(self._in_order(arrays, {})[index] for index in used)
            unused = [np.zeros(info.shape, info.dtype) for info in inputs]

            def run(batch: Sequence[Array]) -> list[Array]:
                given = dict(zip(used, batch, strict=True))
                return Model.run(self, [given.get(i, zeros) for i, zeros in enumerate(unused)])

            return batches.run_all(run, batches.Samples(arrays, [inputs[i] for i in used]))

    def _loss_of_step(self, inputs: Sequence[Array]) -> float:
        return float(self._stepper.run(inputs)[0].mean())

    # Modes

    @property
    def training(self) -> bool:
        """Whether `run` takes a step. Leaving this mode applies a half-finished virtual batch."""
        return self._training

    @training.setter
    def training(self, training: bool) -> None:
        with self._lock:
            if training:
                self._stepper.restart_count()
            else:
                self._stepper.flush()
            self._training = bool(training)

    @property
    def outputs(self) -> list[TensorInfo]:
        return self.outputs_of(self._training)

    def outputs_of(self, training: bool) -> list[TensorInfo]:
        return self._stepper.model.outputs if training else super().outputs

    def run(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array | None] | None = None,
        observer: Observer | None = None,
        *,
        preprocessing: str | None = None,
    ) -> list[Array]:
        with self._lock:
            if self._training and preprocessing is None:
                return self._stepper.run(inputs, outputs, observer)
            return super().run(inputs, outputs, observer, preprocessing=preprocessing)

    def resize(self, shapes: Sequence[Iterable[int]] | Mapping[str, Iterable[int]]) -> None:
        with self._lock:
            before = self._input_types
            super().resize(shapes)
            try:
                self._stepper.model.resize([info.shape for info in self.inputs])
            except BaseException:
                self._adopt(before, self._executor.prepare(before))
                raise
            self._lend_again()

    @property
    def output_allocators(self) -> list[Allocator | None]:
        return [None] * len(self.outputs)

    @property
    def native_call(self) -> None:
        return None

    @property
    def workspace_size(self) -> int:
        return max(super().workspace_size, self._stepper.model.workspace_size)

    @property
    def memory(self) -> Memory:
        own, step = super().memory, self._stepper.model.memory
        # The step's constants and variables include those of the network alone.
        return Memory(own.weights + step.weights, own.workspace + step.workspace, step.constants)

    def set_workspace(self, memory: Array | None) -> None:
        with self._lock:
            if memory is not None and memory.nbytes < self.workspace_size:
                raise InputError(
                    f"the workspace has {memory.nbytes} bytes, and {self.workspace_size} are needed"
                )
            super().set_workspace(memory)
            self._stepper.model.set_workspace(memory)
            self._workspace = memory

    def _lend_again(self) -> None:
        """After new plans, both modes use the caller's workspace, or neither does any more."""
        if self._workspace is not None:
            fits = self._workspace.nbytes >= self.workspace_size
            self.set_workspace(self._workspace if fits else None)

    # Rates

    @property
    def learning_rate(self) -> float:
        """The first optimiser's rate. Setting it changes them all, and ends a file's schedule."""
        with self._lock:
            return self._rates.first()

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        rate = checked_rate(rate)
        with self._lock:
            if not self._rates.are_stored:
                self._rebuild(self._rates.graph_with_stored())
            for stored in self._rates.stored:
                stored.fill(rate)

    def set_virtual_batch(
        self, multiplier: int, learning_rate: float = -1.0, momentum: float = -1.0
    ) -> None:
        """Sum the gradients of `multiplier` steps for each update; 1 switches that off.

        `momentum` is that of the batch norms' statistics. If it or the rate is negative, the
        present value is divided by `multiplier`. Switching off restores the file's values.
        """
        checked_rate(max(learning_rate, 0))
        checked_rate(max(momentum, 0), "the momentum")
        multiplier = max(multiplier, 1)
        with self._lock:
            was_on = self._stepper.multiplier > 1
            stepper = self._stepper
            if was_on or multiplier > 1:
                stepper = self._new_stepper(self._resized(self._whole), multiplier)
            self._stepper.flush()
            self._stepper = stepper
            self._lend_again()
            if was_on or multiplier == 1:
                for rate, file_rate in self._file_rates:
                    rate[...] = file_rate
            for y, file_momentum in self._file_momenta.items():
                replaced = multiplier > 1 and momentum >= 0
                self._momenta[y].fill(momentum if replaced else file_momentum / multiplier)
            if multiplier > 1:
                divided = self.learning_rate / multiplier
                self.learning_rate = learning_rate if learning_rate >= 0 else divided

    # Weights

    @property
    def weights(self) -> list[Weight]:
        """Every float32 constant with a dimension: also optimiser state and statistics.

        An array stays live, at its address, until `update_weights` gives it another shape.
        """
        return weights_of(self._whole)

    def update_weights(self, weights: NewWeights) -> None:
        """Replace constants by name; a failure changes none. Their shapes may differ.

        A `TensorType` in place of an array repeats the old values to fill the new shape.
        """
        with self._lock:
            changes = Changes(self._whole, weights)
            if changes.replacements:
                whole = self._whole.shallow_copy()
                whole.substitute(changes.replacements)
                self._rebuild(whole)
            changes.apply_in_place()

    # Exports

    def export_bytes(
        self,
        *,
        inference_only: bool = True,
        quantize: bool = False,
        outputs: Iterable[str] = (),
        batch_size: int | None = None,
    ) -> bytes:
        """The network alone, or else the training model with its optimiser's state.

        `quantize` stores the weights as int8. For the network alone, `outputs` names the tensors
        to end at, and `batch_size` replaces the one that it was trained with.
        """
        with self._lock:
            whole = self._resized(self._whole)
            if not inference_only:
                return export.serialize(whole, quantize)
            network = export.network(whole, self._loss_names, _names(outputs), fold=not quantize)
            if batch_size is not None:
                network = with_batch_size(network, batch_size)
            return export.serialize(network, quantize)

    def export(
        self,
        path: Path,
        *,
        inference_only: bool = True,
        quantize: bool = False,
        outputs: Iterable[str] = (),
        batch_size: int | None = None,
    ) -> None:
        """Write `export_bytes` to `path`. After a failure the old file is whole."""
        content = self.export_bytes(
            inference_only=inference_only, quantize=quantize, outputs=outputs, batch_size=batch_size
        )
        write_atomically(path, content)

    def export_micro_weights(
        self, path: Path, *, fp16: bool = False, changeable: Iterable[str] = ()
    ) -> None:
        """Write the network's constants for MindSpore Lite Micro.

        The weights named in `changeable` are preceded by their dimensions.
        """
        with self._lock:
            network = export.network(self._resized(self._whole), self._loss_names)
            content = export.micro_weights(network, fp16, _names(changeable))
        write_atomically(path, content, mode=0o600)

    # Building

    @property
    def _input_types(self) -> list[TensorType]:
        return [info.type for info in self.inputs]

    def _resized(self, whole: Graph) -> Graph:
        return with_input_types(whole, self._input_types)

    def _evaluation(self, whole: Graph) -> Graph:
        return modes.evaluation_graph(whole, roles.eval_outputs(whole, self._loss_names))

    def _new_stepper(self, whole: Graph, multiplier: int) -> Stepper:
        momenta = {y: Value("momentum", data=m, is_variable=True) for y, m in self._momenta.items()}
        stepper = Stepper(modes.step_graph(whole, momenta), self.context, multiplier)
        stepper.model._probes = self._probes  # One list, so that a probe sees both modes.
        return stepper

    def _rebuild(self, whole: Graph) -> None:
        """Build both modes again, from an edited graph. A failure changes nothing."""
        whole = self._resized(whole)
        stepper = self._new_stepper(whole, self._stepper.multiplier)
        self._load(self._evaluation(whole))
        stepper.continue_from(self._stepper)
        self._whole, self._stepper, self._rates = whole, stepper, Rates(whole)
        self._lend_again()


def _names(names: Iterable[str]) -> tuple[str, ...]:
    """One name alone is not a list of its letters."""
    return (names,) if isinstance(names, str) else tuple(names)
