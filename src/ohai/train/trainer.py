"""A model that can also take training steps."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from ohai.cpu import Memory, Observer
from ohai.errors import DeviceError, InputError, ShapeError, UnsupportedError
from ohai.format.encryption import Key, KeyLike
from ohai.format.loss_names import DEFAULT_LOSS_NAMES
from ohai.format.reader import Source, decrypted, read_graph
from ohai.graph import Array, Graph, Shape, TensorType
from ohai.passes.editing import with_input_types
from ohai.runtime.context import Context
from ohai.runtime.model import Model
from ohai.runtime.tensor import TensorInfo, in_order
from ohai.support.files import Path
from ohai.train import batches, export, modes, resizing, roles, shape_operands
from ohai.train.draws import Draws
from ohai.train.errors import NotTrainable
from ohai.train.pace import Pace, take_virtual_batch
from ohai.train.quantization import SeenBatches
from ohai.train.rates import Rates, checked_rate
from ohai.train.recurrent import record_passes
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
        loss_names: Iterable[str] = DEFAULT_LOSS_NAMES,
        seed: int | None = None,
        key: KeyLike | None = None,
    ) -> None:
        self._key = None if key is None else Key(key)
        graph = read_graph(decrypted(source, key), weights_dir)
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
        shape_operands.follow_shapes(self._whole)
        multiplier, saved = take_virtual_batch(self._whole)
        self._draws = Draws(self._whole, seed)
        self._seen = SeenBatches()
        self._training = False
        self._workspace: Array | None = None
        self._pace = Pace(self._whole)
        on_cpu = (context or Context())._replace(device=None)
        super().__init__(self._evaluation(self._whole), threads, context=on_cpu)
        self._stepper = self._new_stepper(self._whole, 1)
        if saved:
            self.set_virtual_batch(multiplier)
            self._pace.resume(saved, self._stepper)

    def __getstate__(self) -> NoReturn:
        raise UnsupportedError("a Trainer cannot be pickled; send its export_bytes() instead")

    # Training from Python

    def step(self, /, *arrays: ArrayLike, **named: ArrayLike) -> float:
        """Train on one batch, resizing to it if need be. Gives the loss from before the update."""
        with self._lock:
            given = zip(in_order(self.inputs, arrays, named), self.inputs, strict=True)
            batch = [batches.as_batch(array, info) for array, info in given]
            resizing.resize_to_data(self, self._whole, [array.shape for array in batch])
            return self._loss_of_step(batch)

    def fit(
        self,
        *arrays: ArrayLike,
        epochs: int = 1,
        batch_size: int | None = None,
        shuffle: bool = True,
        seed: int | None = None,
        progress: bool | None = None,
    ) -> list[float]:
        """Train on an array per input, with a sample in each row. Gives each epoch's mean loss.

        The progress bar shows by default if stderr is a terminal.
        """
        if epochs < 0:
            raise InputError(f"epochs must not be negative, and is {epochs}")

        def step(batch: Sequence[Array]) -> float:
            resizing.resize_if_other(self, [array.shape for array in batch])
            return self._loss_of_step(batch)

        with self._lock, resizing.keeping_shapes(self):
            samples = batches.Samples(in_order(self.inputs, arrays, {}), self.inputs, batch_size)
            resizing.resize_to_data(self, self._whole, samples.shapes(samples.batch_size))
            last_rows = (samples.count - 1) % samples.batch_size + 1
            fill = not resizing.try_resize(self, samples.shapes(last_rows))
            self._draws.suggest(seed)
            losses = batches.run_epochs(step, samples, epochs, shuffle, seed, progress, fill)
            self._stepper.flush()
            return losses

    def evaluate(self, *arrays: ArrayLike) -> list[Array]:
        """The network's outputs for any number of samples. The labels may be left out."""
        with self._lock:
            inputs = self.inputs
            used = [i for i, value in enumerate(self.graph.inputs) if self.graph.is_used(value)]
            if len(arrays) != len(used):
                arrays = tuple(in_order(self.inputs, arrays, {})[index] for index in used)
            samples = batches.Samples(arrays, [inputs[i] for i in used])
            shapes = dict(zip(used, samples.shapes(samples.batch_size), strict=True))
            unused = [np.zeros(np.maximum(info.shape, 0), info.dtype) for info in inputs]

            def run(batch: Sequence[Array]) -> list[Array]:
                given = dict(zip(used, batch, strict=True))
                return self._evaluate([given.get(i, zeros) for i, zeros in enumerate(unused)])

            with self._evaluating_at([shapes.get(i, x.shape) for i, x in enumerate(unused)]):
                return batches.run_all(run, samples)

    @contextlib.contextmanager
    def _evaluating_at(self, shapes: list[Shape]) -> Iterator[None]:
        """The step is not resized, since the labels' shape is not known."""
        before, types = resizing.input_shapes(self), self._input_types
        if shapes == before:
            yield
            return
        try:
            Model.resize(self, shapes)
        except ShapeError as error:
            raise InputError(f"the model takes {resizing.listed(before)}: {error}") from None
        try:
            yield
        finally:
            self._return_to(types)
            self._lend_again()

    def _loss_of_step(self, inputs: Sequence[Array]) -> float:
        return float(self._step(inputs)[0].mean())

    def _step(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array | None] | None = None,
        observer: Observer | None = None,
    ) -> list[Array]:
        self._draws.settle()
        results = self._stepper.run(inputs, outputs, observer)
        self._draws.advance()
        self._seen.offer(inputs)
        return results

    def _evaluate(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array | None] | None = None,
        observer: Observer | None = None,
    ) -> list[Array]:
        results = super().run(inputs, outputs, observer)
        self._seen.offer(inputs)
        return results

    # Modes

    @property
    def training(self) -> bool:
        """Whether `run` takes a step. Leaving this mode applies a half-finished virtual batch."""
        return self._training

    @training.setter
    def training(self, training: bool) -> None:
        with self._lock:
            if self._training and not training:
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
            if preprocessing is not None:
                inputs = self._preprocess(preprocessing, inputs)
            return (self._step if self._training else self._evaluate)(inputs, outputs, observer)

    def resize(self, shapes: Sequence[Iterable[int]] | Mapping[str, Iterable[int]]) -> None:
        with self._lock:
            before = self._input_types
            super().resize(shapes)
            try:
                self._stepper.model.resize([info.shape for info in self.inputs])
            except BaseException:
                self._return_to(before)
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
            return self._pace.rates.first()

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        rate = checked_rate(rate)
        with self._lock:
            self._end_schedule()
            self._pace.set_rate(rate)

    def _end_schedule(self) -> None:
        if not self._pace.rates.are_stored:
            self._rebuild(self._pace.rates.graph_with_stored())

    # Virtual batches

    def set_virtual_batch(
        self, multiplier: int, learning_rate: float = -1.0, momentum: float = -1.0
    ) -> None:
        """Sum the gradients of `multiplier` steps for each update; 1 switches that off.

        `momentum` is that of the batch norms' statistics. A new multiplier divides the file's
        momentum, and the rate that was last set or else the file's, unless they are given here.
        """
        checked_rate(max(learning_rate, 0))
        checked_rate(max(momentum, 0), "the momentum")
        multiplier = max(multiplier, 1)
        with self._lock:
            if multiplier != self._stepper.multiplier:
                self._change_multiplier(multiplier)
            if multiplier > 1 and learning_rate >= 0:
                self._pace.rates.write(learning_rate)
            if multiplier > 1 and momentum >= 0:
                self._pace.set_momentum(momentum)

    @property
    def pending_steps(self) -> int:
        """How many steps of the present virtual batch have been taken."""
        return self._stepper.pending

    def _change_multiplier(self, multiplier: int) -> None:
        self._end_schedule()
        stepper = self._new_stepper(self._resized(self._whole), multiplier)
        self._stepper.flush()
        self._pace.change_multiplier(self._stepper.multiplier, multiplier)
        self._stepper = stepper
        self._lend_again()

    # Weights

    @property
    def weights(self) -> list[Weight]:
        """Every float32 constant with a dimension, and all else that a step overwrites.

        An array stays live, at its address, until `update_weights` gives it another shape.
        """
        return weights_of(self._whole)

    def update_weights(self, weights: NewWeights) -> None:
        """Replace constants by name; a failure changes none. Their shapes may differ.

        A `TensorType` in place of an array repeats the old values to fill the new shape.
        Replacing all of `weights` is a rollback, which drops a half-finished virtual batch.
        """
        with self._lock:
            changes = Changes(self._whole, weights)
            if changes.replacements:
                whole = self._whole.shallow_copy()
                whole.substitute(changes.replacements)
                self._rebuild(whole)
            changes.apply_in_place()
            if changes.names.issuperset(weight.name for weight in self.weights):
                self._stepper.discard()

    # Exports

    def export_bytes(
        self,
        *,
        inference_only: bool = True,
        quantize: bool | str = False,
        outputs: Iterable[str] = (),
        batch_size: int | None = None,
    ) -> bytes:
        """The network alone, or else the training model with its optimiser's state.

        `quantize` is "weights" (or True) for int8 weights, or "full" for int8 arithmetic too. For
        the network alone, `outputs` names the tensors to end at, and `batch_size` replaces the one
        that it was trained with. A model that came encrypted leaves so, with the same key.
        """
        scheme = export.scheme_for(quantize)
        with self._lock:
            if inference_only:
                whole = self._resized(self._whole)
                network = export.network(whole, self._loss_names, _names(outputs))
                content = export.inference_file(network, scheme, batch_size, self._seen.kept)
            else:
                self._draws.settle()
                checkpoint = self._pace.checkpoint(self._resized(self._whole), self._stepper)
                content = export.training_file(checkpoint, self._loss_names, scheme)
        return self.sealed(content)

    def export(
        self,
        path: Path,
        *,
        inference_only: bool = True,
        quantize: bool | str = False,
        outputs: Iterable[str] = (),
        batch_size: int | None = None,
    ) -> None:
        """Write `export_bytes` to `path`. After a failure the old file is whole."""
        content = self.export_bytes(
            inference_only=inference_only, quantize=quantize, outputs=outputs, batch_size=batch_size
        )
        export.save(path, content)

    def export_micro_weights(
        self, path: Path, *, fp16: bool = False, changeable: Iterable[str] = ()
    ) -> None:
        """Write the network's constants for MindSpore Lite Micro.

        The weights named in `changeable` are preceded by their dimensions.
        """
        if self._key:
            raise UnsupportedError("Micro reads only plain weights, and this model is encrypted")
        with self._lock:
            network = export.network(self._resized(self._whole), self._loss_names)
            content = export.micro_weights(network, fp16, _names(changeable))
        export.save(path, content)

    # Building

    @property
    def _input_types(self) -> list[TensorType]:
        return [info.type for info in self.inputs]

    def _resized(self, whole: Graph) -> Graph:
        return with_input_types(whole, self._input_types)

    def _evaluation(self, whole: Graph) -> Graph:
        graph = modes.evaluation_graph(whole, roles.eval_outputs(whole, self._loss_names))
        record_passes(graph)
        return graph

    def _new_stepper(self, whole: Graph, multiplier: int) -> Stepper:
        step = modes.step_graph(whole, self._pace.momentum_variables())
        stepper = Stepper(step, self.context, multiplier)
        self._share_probes(stepper.model)  # So that a probe sees both modes.
        return stepper

    def _rebuild(self, whole: Graph) -> None:
        """Build both modes again, from an edited graph. A failure changes nothing."""
        whole = self._resized(whole)
        stepper = self._new_stepper(whole, self._stepper.multiplier)
        self._load(self._evaluation(whole))
        stepper.continue_from(self._stepper)
        self._whole, self._stepper, self._pace.rates = whole, stepper, Rates(whole)
        self._lend_again()


def _names(names: Iterable[str]) -> tuple[str, ...]:
    """One name alone is not a list of its letters."""
    return (names,) if isinstance(names, str) else tuple(names)
