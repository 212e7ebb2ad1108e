"""The checks and steps that the four build functions share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ohai.capi import handles, importing
from ohai.capi.boundary import Refusal, Status
from ohai.capi.model import Model
from ohai.capi.native import lib
from ohai.capi.settings import Context
from ohai.errors import Error, InputError
from ohai.support import log

if TYPE_CHECKING:
    from ohai.capi.instance import Instance
    from ohai.runtime.context import Context as EngineContext

_MOST_DEVICES = 3


def check_model_type(model_type: int) -> None:
    if model_type != lib.OH_AI_MODELTYPE_MINDIR:
        message = f"the model type is {model_type}; the only one is OH_AI_MODELTYPE_MINDIR"
        raise Refusal(Status.PARAM_INVALID, message)


def build(
    model_handle: int,
    source: str | memoryview,
    model_type: int,
    context_handle: int,
    loss_names: Sequence[str] | None = None,
) -> None:
    """Build from a path or from a file's content; with `loss_names`, for training."""
    model, context = handles.get(model_handle, Model), handles.get(context_handle, Context)
    check_model_type(model_type)
    with model.turn():
        if model.instance and context.model in (0, model.handle):
            raise Refusal(Status.MODEL_REBUILD, "the model is already built; create another")
        if not context.bind(model):
            raise Refusal(Status.PARAM_INVALID, "the context has built a model; create another")
        try:
            if isinstance(source, memoryview) and not source.nbytes:
                status = Status.INPUT_PARAM_INVALID if loss_names is None else Status.ERROR
                raise Refusal(status, "the size of the model is 0")
            _check(context)
            model.instance = importing.call(lambda: _instance(model, source, context, loss_names))
        except BaseException:
            context.model = 0
            raise
        if model.early_workspace:
            try:
                model.instance.set_workspace(*model.early_workspace)
            except Error as error:
                log.warning(str(error))


def engine_context(context: Context) -> EngineContext:
    """A checked copy of the context's settings, which binds nothing."""
    _check(context)
    return _snapshot(context, ())


def _check(context: Context) -> None:
    if context.threads < 0:
        raise Refusal(Status.NULLPTR, f"the context's thread count is {context.threads}")
    if not 1 <= len(context.devices) <= _MOST_DEVICES:
        raise Refusal(
            Status.NULLPTR,
            f"the context has {len(context.devices)} devices; "
            f"give it 1 to {_MOST_DEVICES} with OH_AI_ContextAddDeviceInfo",
        )
    if context.first(lib.OH_AI_DEVICETYPE_GPU) or context.first(lib.OH_AI_DEVICETYPE_KIRIN_NPU):
        raise Refusal(Status.NULLPTR, "the context lists a GPU or KIRIN_NPU; use CPU and NNRT")


def _instance(
    model: Model, source: str | memoryview, context: Context, loss_names: Sequence[str] | None
) -> Instance:
    with importing.importing():
        from ohai.capi.instance import Instance
        from ohai.runtime.model import Model as Engine

        if loss_names is not None:
            from ohai.capi.training import build_for_training
        settings = _snapshot(context, model.config.cpu_nodes)
    weights_dir, key = model.config.weights_dir, context.key
    if loss_names is not None:
        if model.weight_block is not None:
            raise InputError("a training model keeps its weights to itself; give it no block")
        return build_for_training(source, settings, weights_dir, key, loss_names, model.shortcut)
    built = Engine(
        source, context=settings, weights_dir=weights_dir, weights=model.weight_block, key=key
    )
    return Instance(built, model.shortcut)


def _snapshot(context: Context, cpu_nodes: tuple[str, ...]) -> EngineContext:
    from ohai.runtime.context import Affinity
    from ohai.runtime.context import Context as EngineContext

    cpu, affinity = context.first(lib.OH_AI_DEVICETYPE_CPU), Affinity(context.affinity_mode)
    settings = EngineContext(context.threads, affinity, context.cores, fp16=bool(cpu and cpu.fp16))
    info = context.first(lib.OH_AI_DEVICETYPE_NNRT)
    if info is None:
        return settings
    from ohai.devices import DeviceOptions

    device = DeviceOptions(
        info.device_id, info.performance_mode, info.priority, info.fp16, tuple(info.extensions)
    )
    return settings._replace(device=device, cpu=cpu is not None, cpu_nodes=cpu_nodes)
