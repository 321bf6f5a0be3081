"""What a server's error means. The status decides first, since DSPy goes by words that rate limits have too."""

import re
from enum import Enum, auto

from dspy.utils import exceptions

_NO_CREDIT = re.compile(
    r"credit balance|insufficient.(?:credit|balance|funds)|billing.hard.limit|specified (?:\w+ )?API usage limit", re.I
)
_DAILY_QUOTA = re.compile(r"\w+PerDay\w+")
_OUTPUT_LIMIT = re.compile(r"(?:output limit|max_\w*tokens) (?:was|has been) reached", re.I)
_TOO_LONG = re.compile(r"context.(?:length|size|window)|too long", re.I)
_MODERATION = re.compile(r"moderat|flagged|content.(?:policy|filter|management)", re.I)
_UNREACHABLE = re.compile(r"refused|name or service|nodename|name resolution|unreachable", re.I)
# How DSPy fails on a logprob of null or -Infinity.
_UNREADABLE_NUMBER = re.compile(r"float\(\)|JSON-compatible")


class Fault(Enum):
    RATE_LIMIT = auto()
    TIMEOUT = auto()
    UNREACHABLE = auto()
    UNREADABLE_NUMBER = auto()
    TRANSIENT = auto()
    OUTPUT_LIMIT = auto()
    REJECTED_PROMPT = auto()
    BAD_REQUEST = auto()
    UNAUTHORISED = auto()
    NO_CREDIT = auto()
    DAILY_QUOTA = auto()
    UNKNOWN_MODEL = auto()
    MISCONFIGURED = auto()


def complaint(error: exceptions.LMError) -> str:
    """The server's own words, without the advice that DSPy adds to them."""
    return error.message.partition("\n\n  To fix")[0]


def classify(error: exceptions.LMError) -> Fault:
    """The kind of an error. Where several kinds fit, the one that is tested first wins."""
    return _account_fault(error) or _server_fault(error) or _request_fault(error) or _client_fault(error)


def _account_fault(error: exceptions.LMError) -> Fault | None:
    """The account is out of credit, or over a quota."""
    status = error.status or 0
    words = complaint(error)
    if isinstance(error, exceptions.LMBillingError) or (400 <= status < 500 and _NO_CREDIT.search(words)):
        return Fault.NO_CREDIT
    if status == 429 or isinstance(error, exceptions.LMRateLimitError):
        return Fault.DAILY_QUOTA if _DAILY_QUOTA.search(words) else Fault.RATE_LIMIT
    return None


def _server_fault(error: exceptions.LMError) -> Fault | None:
    """The server was too slow, or failed on its own side."""
    status = error.status or 0
    if status in (408, 504, 524) or isinstance(error, exceptions.LMTimeoutError):
        return Fault.TIMEOUT
    if "read timed out" in complaint(error):
        return Fault.TIMEOUT
    if status >= 500:
        return Fault.TRANSIENT
    return None


def _request_fault(error: exceptions.LMError) -> Fault | None:
    """The server turned this request down."""
    words = complaint(error)
    if _OUTPUT_LIMIT.search(words):
        return Fault.OUTPUT_LIMIT
    if _MODERATION.search(words):
        return Fault.REJECTED_PROMPT
    if error.status in (401, 403) or isinstance(error, exceptions.LMAuthError):
        return Fault.UNAUTHORISED
    if error.status == 404 or isinstance(error, exceptions.LMUnsupportedModelError):
        return Fault.UNKNOWN_MODEL
    if isinstance(error, exceptions.ContextWindowExceededError) or _TOO_LONG.search(words):
        return Fault.REJECTED_PROMPT
    if isinstance(error, exceptions.LMInvalidRequestError):
        return Fault.BAD_REQUEST
    return None


def _client_fault(error: exceptions.LMError) -> Fault:
    """The request could not be sent, or its reply not read. Anything unknown is worth another try."""
    words = complaint(error)
    if isinstance(error, exceptions.LMConfigurationError | exceptions.LMUnsupportedFeatureError):
        return Fault.MISCONFIGURED
    if isinstance(error, exceptions.LMTransportError) and _UNREACHABLE.search(words):
        return Fault.UNREACHABLE
    if _UNREADABLE_NUMBER.search(words):
        return Fault.UNREADABLE_NUMBER
    return Fault.TRANSIENT
