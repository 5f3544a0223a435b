"""What a provider's error means: whether to try again, and what to tell a maintainer."""

import re
import ssl
from typing import Any

import httpx2
from pydantic_ai import exceptions

from app.engine.models import Endpoint, ModelError
from app.engine.wording import storable

# Wordings that pydantic-ai does not file as an overflow. "Request too large" is OpenAI's 429 for one request above
# the limit for a minute, which no wait can cure. A gateway that derives `max_tokens` from the room left finds none.
OVERFLOW = re.compile(
    r"exceeds? (the )?(context (window|limit)|available context size|maximum number of tokens)"
    r"|(prompt|input) is too long|max_\w*tokens must be at least 1"
    r"|input token count.{0,40}exceeds|maximum (context|prompt) length is|request too large"
    r"|longer than the (maximum model|model's context) length|context length of only"
    r"|max_\w*tokens.{0,80}[\s:=(]-\d|-\d+ is less than the minimum.{0,20}max_\w*tokens",
    re.IGNORECASE,
)
REFUSAL_CODE = re.compile("_policy$|^content_(policy|filter)")  # OpenAI's, such as `cyber_policy`, and Azure's
# Anthropic's filter has no code, and a gateway may replace the others'.
FLAGGED = re.compile(r"(prompt|request|input|content) was flagged|blocked by content filter", re.IGNORECASE)
NO_STREAM = re.compile("ended without content|Failed to decode response")
MAX_QUOTE = 200


def refusal_in(error: Exception, endpoint: Endpoint) -> str | None:
    """The category and explanation, if this error is the provider's refusal of what the prompt is about."""
    code = getattr(error, "provider_error_code", None) or ""
    words = _words(getattr(error, "body", None)) or str(error)
    is_refusal = isinstance(error, exceptions.ContentFilterError) or REFUSAL_CODE.search(code) or FLAGGED.search(words)
    return quoted(words if code in words else f"{code}: {words}", endpoint) if is_refusal else None


def explain(error: Exception, endpoint: Endpoint) -> ModelError:
    status = getattr(error, "status_code", None) or getattr(error.__cause__, "status_code", None)
    network = _cause(error, httpx2.ConnectError, httpx2.ProxyError)  # OpenAI's SDK says only "Connection error."
    words = _words(getattr(error, "body", None)) or ("" if status else str(network or "") or str(error))
    said = ": ".join(filter(None, [status and f"HTTP {status}", quoted(words, endpoint)]))
    if isinstance(error, exceptions.ModelContextWindowExceededError) or status == 413 or OVERFLOW.search(words):
        return ModelError("overflow", "overflow", model=endpoint.model, said=said)
    if isinstance(error, exceptions.ModelAuthenticationError) and endpoint.provider == "vertex" and not status:
        return ModelError("sign_in", model=endpoint.model, said=said)  # refused before any request was made
    if untrusted := _cause(error, ssl.SSLCertVerificationError):
        return ModelError("certificate", model=endpoint.model, said=untrusted.verify_message)
    phrase, transient = _kind(error, status, words)
    if (getattr(error, "headers", None) or {}).get("x-should-retry") == "false":
        transient = False
    failure = ModelError(phrase, transient=transient, model=endpoint.model, said=said)
    failure.retry_after = getattr(error, "retry_after", None)
    return failure


def _cause(error: BaseException | None, *kinds: type[BaseException]) -> Any:
    """The error, or the first in its chain of causes, that is of one of these kinds."""
    return error if error is None or isinstance(error, kinds) else _cause(error.__cause__ or error.__context__, *kinds)


def _kind(error: Exception, status: int | None, words: str) -> tuple[str, bool]:
    if "data retention" in words.lower():
        return "retention", False
    if isinstance(error, exceptions.ModelQuotaExceededError) or status == 402 or "credit balance is too low" in words:
        return "quota", status == 402 and getattr(error, "retry_after", None) is not None  # held by calls in flight
    if isinstance(error, exceptions.ModelAuthenticationError) or status in (401, 403):
        return "key", False
    if isinstance(error, exceptions.ModelNotFoundError) or status in (404, 405, 301, 302, 307, 308):
        return "not_found", False
    if isinstance(error, exceptions.ModelRateLimitError) or status == 429:
        return "rate_limit", True
    if isinstance(error, TimeoutError):
        return "timeout", True
    if status == 407 or _cause(error, httpx2.ProxyError):
        return "proxy", not (status or words.startswith(("403", "407")))  # its own refusal will be repeated
    if isinstance(error, exceptions.ModelConnectionError):
        return "unreachable", True
    if NO_STREAM.search(words) or status == 200 or isinstance(error, httpx2.StreamError):
        return "no_stream", True
    if "OpenAIResponsesModel" in words or "/v1/responses" in words:
        return "needs_responses", False
    if isinstance(error, exceptions.ModelRequestRejectedError | exceptions.UserError):
        return "rejected", False
    return ("rejected", False) if status and 300 <= status < 500 and status != 409 else ("unavailable", True)


def _words(body: object) -> str:
    """The message in an error body, which Gemini wraps in a list and Bedrock names in capitals."""
    match body:
        case [inner, *_] | {"message": inner} | {"Message": inner} | {"error": inner} | {"Error": inner}:
            return _words(inner)
    return str(body or "")


def quoted(words: str, endpoint: Endpoint) -> str:
    """The start of a provider's words, without the key: providers quote one that they refuse, whole or in part."""
    if endpoint.key and len(endpoint.key) >= 8:
        words = words.replace(endpoint.key, "[key]")
    return storable(re.sub(r"\bsk-[\w*.-]+|://[^/\s@]+@", "[key]", words[:2000])[:MAX_QUOTE])
