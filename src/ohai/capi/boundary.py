"""Where exceptions become statuses. Bodies just raise, and each failure is logged here, once."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from ohai.capi.misuse import ENFORCED, STRICT, Rule
from ohai.capi.native import CData, ffi, front, lib
from ohai.errors import Error
from ohai.support import log
from ohai.support.text import encode, printable

_Body = TypeVar("_Body", bound=Callable[..., Any])
_COUNT = ffi.typeof("size_t *")


class Export(NamedTuple):
    """The body of a C function, and what the function gives if the body raises."""

    body: Callable[..., Any]
    failure: object
    returns_status: bool


exported: dict[str, Export] = {}
_current_function = ContextVar("function", default="ohai")


class Status:
    ERROR: int = lib.OH_AI_STATUS_LITE_ERROR
    NULLPTR: int = lib.OH_AI_STATUS_LITE_NULLPTR
    PARAM_INVALID: int = lib.OH_AI_STATUS_LITE_PARAM_INVALID
    MEMORY_FAILED: int = lib.OH_AI_STATUS_LITE_MEMORY_FAILED
    NOT_SUPPORT: int = lib.OH_AI_STATUS_LITE_NOT_SUPPORT
    UNINITIALIZED_OBJ: int = lib.OH_AI_STATUS_LITE_UNINITIALIZED_OBJ
    INPUT_TENSOR_ERROR: int = lib.OH_AI_STATUS_LITE_INPUT_TENSOR_ERROR
    OP_EXECUTE_FAILURE: int = lib.OH_AI_STATUS_LITE_OP_EXECUTE_FAILURE
    INPUT_PARAM_INVALID: int = lib.OH_AI_STATUS_LITE_INPUT_PARAM_INVALID
    AIPP_NOT_SUPPORTED: int = lib.OH_AI_STATUS_LITE_AIPP_NOT_SUPPORTED
    AIPP_INFER_ERROR: int = lib.OH_AI_STATUS_LITE_AIPP_INFER_ERROR
    MODEL_REBUILD = 0xFFFFFFF4
    QUEUE_FULL = 0xFFFFFCE0
    CANCELLED = 0xFFFFFCDF


class Refusal(Error):
    """A failure with a status of its own. Any other `Error` gives ERROR."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def required(pointer: CData, what: str, status: int = Status.NULLPTR) -> CData:
    if not pointer:
        raise Refusal(status, f"{what} is NULL")
    return pointer


def read_string(pointer: CData, what: str, status: int = Status.NULLPTR) -> bytes:
    return bytes(ffi.string(required(pointer, what, status)))


def forgive(rule: Rule, misuse: str) -> None:
    """Note a call that ohai takes in its stride, and that would crash or leak on a phone.

    With OHAI_STRICT=error the call fails instead, unless it is a Destroy, which must not leak.
    """
    if STRICT == "error" and rule in ENFORCED and "Destroy" not in _current_function.get():
        raise Refusal(Status.ERROR, _breach(rule, misuse))
    note(rule, misuse)


def note(rule: Rule, misuse: str) -> None:
    """As `forgive`, in a call that is about to fail with a status of its own."""
    if rule not in ENFORCED:
        log.debug(f"{_current_function.get()}: {misuse}")
    elif STRICT == "error":
        report(_current_function.get(), Error(_breach(rule, misuse)))
    else:
        log.warning(f"{_current_function.get()}: {_breach(rule, misuse)}")


def _breach(rule: Rule, misuse: str) -> str:
    return f"strict: {misuse} [{rule}]"


def export(body: _Body) -> _Body:
    """Make `body` the C function of its name.

    A function that returns a status succeeds by returning nothing. Any other gives zero or NULL
    when it fails. A failure also clears any count that was to be returned through a pointer.
    """
    result = ffi.typeof(getattr(lib, body.__name__)).result
    if result is ffi.typeof("OH_AI_Status"):
        return _enrol(body, Status.ERROR, returns_status=True)
    zero = None if result.kind == "void" else ffi.new(ffi.getctype(result, "*"))[0]
    return _enrol(body, zero, returns_status=False)


def export_failing_with(failure: int) -> Callable[[_Body], _Body]:
    """As `export`, for a getter whose answer to a bad handle is not zero."""
    return lambda body: _enrol(body, failure, returns_status=False)


def _enrol(body: _Body, failure: object, returns_status: bool) -> _Body:
    exported[body.__name__] = Export(body, failure, returns_status)
    return body


def bind(name: str, function: Export) -> None:
    """Let C call the function."""
    body, failure, returns_status = function

    def boundary(*arguments: object) -> object:
        outer_call = _current_function.set(name)
        try:
            result = body(*arguments)
        except Exception as error:
            status = report(name, error)
            for argument in arguments:
                if isinstance(argument, ffi.CData) and ffi.typeof(argument) is _COUNT and argument:
                    argument[0] = 0
            return status if returns_status else failure
        finally:
            _current_function.reset(outer_call)
        return lib.OH_AI_STATUS_SUCCESS if returns_status and result is None else result

    def on_escape(kind: type[BaseException], error: BaseException, traceback: object) -> None:
        if issubclass(kind, KeyboardInterrupt):
            front.raise_interrupt_on_return()
        report(name, error)

    # Without `error`, cffi answers an exception with 0, which callers would read as success.
    ffi.def_extern(name=name, error=failure, onerror=on_escape)(boundary)


def report(function: str, error: BaseException) -> int:
    """Log a failure, make it the thread's last error, and give its status."""
    status = error.status if isinstance(error, Refusal) else Status.ERROR
    if isinstance(error, Error):
        reason = str(error)
    elif _is_out_of_memory(error):
        status, reason = Status.MEMORY_FAILED, f"out of memory. {error}".strip()
    elif isinstance(error, KeyboardInterrupt):
        reason = "interrupted"
    else:
        reason = f"internal error: {type(error).__name__}: {error}{_origin(error)}"
    line = printable(f"{function}: {reason}")
    front.set_last_error(encode(line))
    log.error(line)
    return status


def _is_out_of_memory(error: BaseException) -> bool:
    """CPython's locks and numpy's iterators have their own ways of saying so."""
    is_lock = isinstance(error, RuntimeError) and str(error).startswith("can't allocate")
    is_iterator = isinstance(error, SystemError) and "without setting an exception" in str(error)
    return is_lock or is_iterator or isinstance(error, MemoryError)


def _origin(error: BaseException) -> str:
    """Where an exception that nobody expected was raised, for a bug report."""
    step = error.__traceback__
    while step and step.tb_next:
        step = step.tb_next
    return f" ({step.tb_frame.f_code.co_filename}:{step.tb_lineno})" if step else ""
