"""What a server's error means. The status decides first, since DSPy goes by words that rate limits have too."""

import re
from enum import Enum, auto

from dspy.utils import exceptions

_NO_CREDIT = re.compile(
    r"credit balance|insufficient.(?:credit|balance|funds)|billing.hard.limit|specified (?:\w+ )?API usage limit", re.I
)
_DAILY_QUOTA = re.compile(r"(?:per|by)[ _-]?day|daily (?:\w+ )?(?:limit|quota)", re.I)
# Above the allowance of a whole minute, so no wait can help. OpenAI sends it as a 429, and Groq as a 413.
_OVER_THE_ALLOWANCE = re.compile(r"request too large", re.I)
# Words after a quotation mark may be those of a dialogue, which must not stop the run.
_UNQUOTED = r"""^[^'"]*"""
_REGION = re.compile(_UNQUOTED + r"(?:(?:location is|territory) not supported|not available in your country)", re.I)
# Some providers send these two as a 400.
_WRONG_KEY = re.compile(_UNQUOTED + r"(?:API key (?:not valid|expired)|(?:incorrect|invalid) API key)", re.I)
_NO_SUCH_MODEL = re.compile(_UNQUOTED + r"(?:been decommissioned|not a valid model|model not exist)", re.I)
_OUTPUT_LIMIT = re.compile(r"(?:output limit|max_\w*tokens) (?:was|has been) reached", re.I)
_TOO_LONG = re.compile(r"context.(?:length|size|window)|too long", re.I)
_SIZE = re.compile(r"token|context|length|too (?:long|large)", re.I)
_MODERATION = re.compile(r"moderat|flagged|content.(?:policy|filter|management)", re.I)
_UNREACHABLE = re.compile(r"failed to connect|timed out connecting|refused|name resolution|unreachable", re.I)
# As Linux, macOS and Windows put it. A name server that is only out of reach gives other words.
_UNKNOWN_HOST = re.compile(r"name or service not known|no address associated|nodename nor servname|Errno 11001", re.I)
_BAD_TLS = re.compile(r"certificate.verify.failed|wrong.version.number|record.layer.failure", re.I)
# How DSPy fails on a logprob of null or -Infinity.
_UNREADABLE_NUMBER = re.compile(r"float\(\)|JSON-compatible")


class Fault(Enum):
    RATE_LIMIT = auto()
    TIMEOUT = auto()
    UNREACHABLE = auto()
    UNKNOWN_HOST = auto()
    BAD_TLS = auto()
    UNREADABLE_NUMBER = auto()
    TRANSIENT = auto()
    OUTPUT_LIMIT = auto()
    REJECTED_PROMPT = auto()
    BAD_REQUEST = auto()
    UNAUTHORISED = auto()
    NO_CREDIT = auto()
    DAILY_QUOTA = auto()
    REGION = auto()
    UNKNOWN_MODEL = auto()
    MISCONFIGURED = auto()


def complaint(error: exceptions.LMError) -> str:
    """The server's own words, without the advice that DSPy adds to them."""
    return error.message.partition("\n\n  To fix")[0]


def is_about_size(error: exceptions.LMError) -> bool:
    """Whether the server might take the same request with a smaller token limit."""
    turned_down = classify(error) in (Fault.REJECTED_PROMPT, Fault.BAD_REQUEST)
    return turned_down and bool(_SIZE.search(complaint(error)))


def classify(error: exceptions.LMError) -> Fault:
    """The kind of an error. Where several kinds fit, the one that is tested first wins."""
    return (
        _route_fault(error)
        or _account_fault(error)
        or _server_fault(error)
        or _request_fault(error)
        or _client_fault(error)
    )


def _route_fault(error: exceptions.LMError) -> Fault | None:
    """The request reached no server that could answer it."""
    words = complaint(error)
    if not isinstance(error, exceptions.LMTransportError):
        return None
    if _BAD_TLS.search(words):
        return Fault.BAD_TLS
    if _UNKNOWN_HOST.search(words):
        return Fault.UNKNOWN_HOST
    return Fault.UNREACHABLE if _UNREACHABLE.search(words) else None


def _account_fault(error: exceptions.LMError) -> Fault | None:
    """The account is out of credit, over a quota, or in a place that the provider does not serve."""
    status = error.status or 0
    words = complaint(error)
    if _REGION.search(words):
        return Fault.REGION
    if status == 413 or _OVER_THE_ALLOWANCE.search(words):
        return Fault.REJECTED_PROMPT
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
    if error.status in (401, 403) or isinstance(error, exceptions.LMAuthError) or _WRONG_KEY.search(words):
        return Fault.UNAUTHORISED
    if error.status in (404, 405, 410) or isinstance(error, exceptions.LMUnsupportedModelError):
        return Fault.UNKNOWN_MODEL
    if _NO_SUCH_MODEL.search(words):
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
    if _UNREADABLE_NUMBER.search(words):
        return Fault.UNREADABLE_NUMBER
    return Fault.TRANSIENT
