"""One exception for each status of decisor.h that a caller would treat differently."""


class DecisorError(Exception):
    """Any failure. The message names the cause."""


class ArgumentError(DecisorError, ValueError):
    """A wrong option, or a model that is closed."""


class RequestError(DecisorError, ValueError):
    """The request is malformed, or too long for the model."""


class ModelError(DecisorError):
    """The model's files are damaged, or of a kind that is not supported."""


class UnavailableError(DecisorError):
    """The model does not exist, or the hub refuses it."""


class NetworkError(DecisorError):
    """A download failed."""


class OverloadedError(DecisorError):
    """The requests that are waiting hold too many tokens."""


class CancelledError(DecisorError):
    """The model was closed first."""


class DeadlineError(DecisorError):
    """The request's `deadline_ms` passed."""


class _MemoryError(DecisorError, MemoryError):
    """There is too little memory."""


_BY_STATUS: dict[int, type[Exception]] = {
    1: ArgumentError,
    2: RequestError,
    3: ModelError,
    4: UnavailableError,
    5: NetworkError,
    7: _MemoryError,
    8: OverloadedError,
    9: CancelledError,
    10: DeadlineError,
}


def error_of(status: int, message: bytes) -> Exception:
    return _BY_STATUS.get(status, DecisorError)(message.decode(errors="replace"))
