"""Why a request is refused, and how HTTP and gRPC say so."""

import logging

from capsserve.errors import CapsserveError, UsageError

_MAX_MESSAGE = 400  # Messages quote the request, and a gRPC status must fit in a header.

_BAD_INPUT = 400, "INVALID_ARGUMENT"
_STATUSES = {
    "unauthenticated": (401, "UNAUTHENTICATED"),
    "unknown_route": (404, "UNIMPLEMENTED"),
    "unknown_model": (404, "NOT_FOUND"),
    "wrong_method": (405, "UNIMPLEMENTED"),
    "read_timeout": (408, "DEADLINE_EXCEEDED"),
    "request_too_large": (413, "RESOURCE_EXHAUSTED"),
    "too_many_images": (413, "INVALID_ARGUMENT"),
    "answer_too_large": (413, "INVALID_ARGUMENT"),
    "too_many_pixels": (413, "INVALID_ARGUMENT"),
    "unsupported_encoding": (415, "UNIMPLEMENTED"),
    "overloaded": (429, "RESOURCE_EXHAUSTED"),
    "caller_gone": (499, "CANCELLED"),  # Seen only in metrics and logs; the number is nginx's.
    "internal_error": (500, "INTERNAL"),
    "shutting_down": (503, "UNAVAILABLE"),
}


class Refusal(CapsserveError):
    """A code that has no status of its own, such as a picture's, means bad input."""

    def __init__(self, code: str, message: str) -> None:
        message = message.encode(errors="backslashreplace").decode()  # JSON can spell half of a character.
        if len(message) > _MAX_MESSAGE:
            message = f"{message[: _MAX_MESSAGE // 2]}...{message[-_MAX_MESSAGE // 2 :]}"
        super().__init__(message)
        self.code = code
        self.http_status, self.grpc_status = _STATUSES.get(code, _BAD_INPUT)


def caller_gone() -> Refusal:
    return Refusal("caller_gone", "the caller went away")


def as_refusal(error: Exception, request_id: str) -> Refusal:
    """The details of an unexpected error go to the log, not to the caller."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, UsageError):
        return Refusal("bad_request", str(error))
    logging.getLogger(__name__).error(
        "the request failed", exc_info=error, extra={"fields": {"request_id": request_id}}
    )
    return Refusal("internal_error", f"the server failed: its log has the cause under request id {request_id}")
