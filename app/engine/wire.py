"""One request to one provider, through pydantic-ai. That takes seconds to import, so `calls` loads this in a thread."""

import asyncio
import hashlib
import json
import math
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import cast

import httpx2
from pydantic import TypeAdapter, ValidationError
from pydantic_ai import exceptions, messages
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from app.engine.clients import client_for
from app.engine.entries import Entry, Finish, ToolCall, Usage
from app.engine.failures import explain, quoted, refusal_in
from app.engine.models import PROVIDERS, Endpoint, ModelError
from app.engine.sdk import NO_KEY
from app.engine.task import Layers, Prompt
from app.engine.tools import schema_of
from app.engine.wording import storable

SMALLEST_WINDOW = 512  # tokens; a count below it is a miscount, as from a gateway that leaves out cached ones
WORD_OR_SIGNS = re.compile(r"\w+|[^\w\s]+")
PADDING = " Go on."
MISTRAL = re.compile("stral|mixtral|pixtral", re.IGNORECASE)  # also Codestral, Devstral and Magistral
RESPONSE = TypeAdapter(messages.ModelResponse)
FINISHES: dict[str | None, Finish] = {
    "model_context_window_exceeded": "overflow",
    "reasoning_deadline_exceeded": "cut_off",
    "max_messages": "cut_off",
    "length": "cut_off",
    "content_filter": "refused",
    "error": "malformed",
}


class Wire:
    """A connection to one model. Building it imports the provider's SDK, and blocks."""

    def __init__(self, endpoint: Endpoint, http: httpx2.AsyncClient, before_send: Callable[[], None]) -> None:
        self.endpoint = endpoint
        self._connect = partial(client_for, http=http, before_send=before_send)
        self._known_as = endpoint.known_as
        self._identifying = asyncio.Lock()
        try:
            self._client = self._connect(endpoint)
        except (httpx2.InvalidURL, ValueError):
            raise ModelError("bad_address", "no_model", model=endpoint.model) from None
        except ImportError:
            if (extra := PROVIDERS[endpoint.provider].extra) is None:
                raise
            raise ModelError("no_extra", "no_model", model=endpoint.model, extra=extra) from None

    async def ask(
        self,
        prompt: Prompt,
        history: Sequence[Entry],
        seconds: float,
        on_token: Callable[[], None] = lambda: None,
        silence: float = math.inf,
    ) -> Entry:
        """One attempt at the next reply. It times out after `seconds`, or after `silence` seconds without a token."""
        now = asyncio.get_running_loop().time
        deadline = now() + seconds

        def heard() -> None:
            timeout.reschedule(min(deadline, now() + silence))
            on_token()

        try:
            async with asyncio.timeout(min(seconds, silence)) as timeout:
                await self._identify()
                ask = partial(self._stream, prompt, seconds=seconds, on_token=heard)
                response = await ask(history)
                counted = response.usage.input_tokens
                was_cut = not self.endpoint.hosted and _is_too_few(counted, _text_of(prompt, history))
                if counted and not was_cut and self._is_ollama(response) and _writes(response, prompt):
                    was_cut = await _drops_first_message(ask, history, counted)
        except (exceptions.AgentRunError, exceptions.UserError, httpx2.StreamError, TimeoutError) as error:
            if refusal := refusal_in(error, self.endpoint):
                return Entry(len(history), "assistant", refusal, model=self.endpoint.model, finish="refused")
            raise explain(error, self.endpoint) from None
        except ValidationError as error:  # its words would quote the reply
            said = f"its reply is no valid {error.title}"
            raise ModelError("unavailable", transient=True, model=self.endpoint.model, said=said) from None
        except self._client.sign_in_errors as error:  # their own words can quote a secret
            raise ModelError("sign_in", transient=True, model=self.endpoint.model, said=type(error).__name__) from None
        return self._entry(response, prompt, history, "overflow" if was_cut else _finish(response))

    async def _identify(self) -> None:
        """Finds the model behind a deployment's name, which decides the price and how to ask for reasoning."""
        async with self._identifying:
            if self._client.identify:
                self._known_as = await self._client.identify()
                self._client = await asyncio.to_thread(self._connect, replace(self.endpoint, known_as=self._known_as))

    async def _stream(
        self, prompt: Prompt, history: Sequence[Entry], seconds: float, on_token: Callable[[], None], **more: int
    ) -> messages.ModelResponse:
        conversation = _messages(prompt, history, is_mistral=bool(MISTRAL.search(self.endpoint.model)))
        if any(entry.native and entry.model != self.endpoint.model for entry in history):
            conversation = self._client.model.prepare_messages(conversation)  # fits the ids of another model's calls
        async with model_request_stream(
            self._client.model,
            conversation,
            model_settings=cast(ModelSettings, self._settings(prompt, seconds) | more),
            model_request_parameters=_parameters(prompt),
            instrument=False,
        ) as stream:
            async for _ in stream:
                on_token()
                await asyncio.sleep(0)  # events that arrive together would be handled without a pause
        response = stream.get()
        has_ended = response.state != "incomplete" and (response.finish_reason or _provider_finish(response))
        if not has_ended and _finish(response) == "complete":
            raise exceptions.ModelConnectionError(self.endpoint.name, "the reply broke off")
        return replace(response, model_name=self._known_as or response.model_name)

    def _settings(self, prompt: Prompt, seconds: float) -> dict[str, object]:
        thinking = {"auto": True, "off": False}.get(self.endpoint.effort, self.endpoint.effort)
        settings = {"cache": True, "thinking": thinking, "timeout": seconds} | self._client.settings
        if self._client.cache_key_setting:
            prefix = f"{prompt.layers.stable}{prompt.layers.volatile}{prompt.shared}"
            settings[self._client.cache_key_setting] = hashlib.sha256(prefix.encode()).hexdigest()[:32]
        return {name: value for name, value in settings.items() if value is not None}

    def _entry(
        self, response: messages.ModelResponse, prompt: Prompt, history: Sequence[Entry], finish: Finish
    ) -> Entry:
        # A paused reply is continued like any other that made no call: by sending it back.
        dumped = RESPONSE.dump_python(replace(response, state="complete"))
        native = storable(json.dumps(dumped, ensure_ascii=False, default=str))
        stored = RESPONSE.validate_json(native)
        text = storable(stored.text or "").strip()
        calls = tuple(
            ToolCall(storable(call.tool_call_id), storable(call.tool_name), storable(_arguments(call)))
            for call in stored.tool_calls
        )
        written = len(text) + sum(len(call.arguments) for call in calls)
        usable = finish in ("complete", "cut_off")
        return Entry(
            len(history),
            "assistant",
            quoted(_refusal(response), self.endpoint) if finish == "refused" else text,
            calls if usable else (),
            model=self.endpoint.model,
            usage=_usage(response, len(_text_of(prompt, history)), written),
            finish=finish,
            native=native if usable and (text or calls) else None,  # providers refuse a message of reasoning alone
        )

    def _is_ollama(self, response: messages.ModelResponse) -> bool:
        """By its name, by its mark on a Chat Completions reply, or by its port, for the formats that have no mark."""
        is_marked = (response.provider_details or {}).get("system_fingerprint") == "fp_ollama"
        return self.endpoint.provider == "ollama" or is_marked or ":11434" in self.endpoint.url


def _is_too_few(counted: int, sent: str) -> bool:
    """Whether a server cut the prompt and answered 200, as shown by a count below what any tokenizer would give."""
    is_low = SMALLEST_WINDOW <= counted < (len(sent) - sent.count(" ")) / 6
    return is_low and counted * 5 // 4 < len(WORD_OR_SIGNS.findall(sent))


def _writes(response: messages.ModelResponse, prompt: Prompt) -> bool:
    return any(tool.writes and tool.name == call.tool_name for tool in prompt.tools for call in response.tool_calls)


async def _drops_first_message(
    ask: Callable[..., Awaitable[messages.ModelResponse]], history: Sequence[Entry], counted: int
) -> bool:
    """Asks again with a longer first message, which holds the diff. The count grows to match only if that is read.

    Ollama fits a prompt to its window by dropping the oldest messages, and then by cutting it to a fixed length.
    Only its own API can forbid that. The padding follows the diff, so the server's cache still serves that far.
    """
    padded = await ask([replace(history[0], text=history[0].text + PADDING), *history[1:]], max_tokens=1)
    return not 0 < padded.usage.input_tokens - counted <= len(PADDING)


async def warm_up(provider: str, name: str) -> None:
    """Makes a request to a mock, since an SDK imports modules and builds validators during its first one."""

    def refuse() -> None:
        raise ModelError("stalled")

    response = {"id": "", "model": "", "output": [], "usage": {"input_tokens": 1, "output_tokens": 1}}
    events = [{"type": f"response.{state}", "response": response} for state in ("created", "completed")]
    stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    transport = httpx2.MockTransport(
        lambda request: httpx2.Response(200, text=stream if request.url.path.endswith("/responses") else "")
    )
    endpoint = Endpoint(provider, name, "http://warm-up.invalid", NO_KEY, known_as=name)
    async with httpx2.AsyncClient(transport=transport, timeout=None) as http:
        with suppress(ModelError):
            wire = Wire(endpoint, http, refuse)
            await wire.ask(Prompt(Layers(), "", []), [Entry(0, "user", "Go.")], 60)


def _parameters(prompt: Prompt) -> ModelRequestParameters:
    layers = ((prompt.layers.stable, False), (prompt.layers.volatile, True))
    return ModelRequestParameters(
        function_tools=[
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=schema_of(cast(type, tool.arguments)),
                strict=False,
            )
            for tool in prompt.tools
        ],
        instruction_parts=[messages.InstructionPart(text, dynamic=dynamic) for text, dynamic in layers if text],
    )


def _messages(prompt: Prompt, history: Sequence[Entry], is_mistral: bool) -> list[messages.ModelMessage]:
    shared: list[messages.UserContent] = [prompt.shared, messages.CachePoint()] if prompt.shared.strip() else []
    parts: list[messages.ModelRequestPart] = [messages.UserPromptPart([*shared, history[0].text])]
    conversation: list[messages.ModelMessage] = []
    for entry in history[1:]:
        if entry.native:
            conversation += [messages.ModelRequest(parts), RESPONSE.validate_json(entry.native)]
            parts = []
        elif entry.role != "assistant":
            parts += [
                messages.ToolReturnPart(r.name, r.text, r.id, outcome="failed" if r.failed else "success")
                for r in entry.results
            ]
            if entry.text and is_mistral and parts and isinstance(parts[-1], messages.ToolReturnPart):
                # Wherever they are served, Mistral's models refuse a user's message straight after a tool's result.
                conversation += [messages.ModelRequest(parts), messages.ModelResponse([messages.TextPart("OK")])]
                parts = []
            parts += [messages.UserPromptPart(entry.text)] if entry.text else []
    return [*conversation, messages.ModelRequest(parts)]


def _arguments(call: messages.ToolCallPart) -> str:
    return call.args if isinstance(call.args, str) else json.dumps(call.args or {}, ensure_ascii=False)


def _provider_finish(response: messages.ModelResponse) -> str | None:
    """The provider's own finish reason, which is more specific than pydantic-ai's."""
    return (response.provider_details or {}).get("finish_reason")


def _refusal(response: messages.ModelResponse) -> str:
    """The category of a refusal, or else the provider's word for it, and its explanation."""
    details = response.provider_details or {}
    category = details.get("refusal_category") or details.get("block_reason") or _provider_finish(response)
    return ": ".join(filter(None, [category, details.get("refusal")]))


def _finish(response: messages.ModelResponse) -> Finish:
    return FINISHES.get(_provider_finish(response)) or FINISHES.get(response.finish_reason, "complete")


def _usage(response: messages.ModelResponse, read: int, written: int) -> Usage:
    usage = response.usage
    if usage.input_tokens <= read // 100:  # a server that counts next to nothing must still run into the token budget
        return Usage(read // 4, written // 4, 0, None)
    cost = usage.cost
    if cost is None:
        with suppress(LookupError, ValueError):
            cost = response.cost().total_price
    return Usage(usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, float(cost) if cost else None)


def _text_of(prompt: Prompt, history: Sequence[Entry]) -> str:
    said = (entry.text for entry in history if entry.role != "assistant")
    results = (result.text for entry in history for result in entry.results)
    return "\n".join([prompt.layers.stable, prompt.layers.volatile, prompt.shared, *said, *results])
