"""A chat model of any provider."""

import asyncio
import hashlib
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict
from weakref import WeakValueDictionary

from otel_evals.errors import InvalidInput
from otel_evals.gateway import cache
from otel_evals.gateway.credentials import checked_name
from otel_evals.gateway.failures import GatewayError, UnreadableReply
from otel_evals.gateway.limits import limiter_for
from otel_evals.gateway.protocols import Anthropic, Json, Messages, OpenAI
from otel_evals.gateway.providers import KNOWN, split_model
from otel_evals.gateway.transport import LOOP, MAX_RETRIES, TIMEOUT_S, Post, encoded, send
from otel_evals.gateway.usage import Usage, cost_of
from otel_evals.options import count, flag, number, one_of

MODEL_VARIABLE = "OTEL_EVALS_JUDGE_MODEL"
Reader = Callable[[str], Any]

# Of equal requests in flight only the first is sent. The others wait, and then find it cached.
_asking: WeakValueDictionary[tuple[int, bytes], asyncio.Lock] = WeakValueDictionary()


def default_model() -> str:
    """The model of the built-in tasks and judges that can run without being given one."""
    return os.environ.get(MODEL_VARIABLE) or "openai/gpt-4o-mini"


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    value: Any  # what `read` made of the text
    usage: Usage
    cached: bool = False


class ModelOptions(TypedDict, total=False):
    """The options of `ChatModel`, for constructors that pass them on."""

    base_url: str | None
    api_version: str | None
    temperature: float | None
    max_tokens: int | None
    max_tokens_field: str | None
    response_format: str
    headers: Mapping[str, str]
    query_params: Mapping[str, str]
    extra_body: Mapping[str, Any]
    timeout_s: float
    max_retries: int
    max_concurrency: int
    requests_per_minute: float | None
    cache: bool


@dataclass
class ChatModel:
    """`ChatModel("openai/gpt-4o-mini").complete([{"role": "user", "content": "Hi"}]).text`

    It sends nothing optional unless asked to, and holds no connection and no key.
    """

    model: str
    credential: str | None = None
    base_url: str | None = field(default=None, repr=False)
    api_version: str | None = None  # Azure's older, dated API
    temperature: float | None = None
    max_tokens: int | None = None
    max_tokens_field: str | None = None
    response_format: str = "json_schema"
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    query_params: Mapping[str, str] = field(default_factory=dict, repr=False)
    extra_body: Mapping[str, Any] = field(default_factory=dict, repr=False)
    timeout_s: float = TIMEOUT_S
    max_retries: int = MAX_RETRIES
    max_concurrency: int = 16
    requests_per_minute: float | None = None
    cache: bool = False

    def __post_init__(self) -> None:
        self._provider, self._name = split_model(self.model)
        self._protocol: type[OpenAI | Anthropic] = (
            Anthropic if self._provider.name == "anthropic" else OpenAI
        )
        if self.credential is not None:
            checked_name(self.credential)
        if self.base_url or self._provider.name not in KNOWN:
            self._provider.url(self.base_url, self._name, None)
        if self.temperature is not None:
            self.temperature = number("temperature", self.temperature, 0, 2)
            if self._protocol is Anthropic:
                raise InvalidInput("Anthropic's models reject a temperature. Leave it out.")
        if self.max_tokens is not None:
            self.max_tokens = count("max_tokens", self.max_tokens, 1)
        if self.requests_per_minute is not None:
            self.requests_per_minute = number("requests_per_minute", self.requests_per_minute, 0.01)
        self.timeout_s = number("timeout_s", self.timeout_s, 0.001)
        self.max_retries = count("max_retries", self.max_retries)
        self.max_concurrency = count("max_concurrency", self.max_concurrency, 1)
        one_of("response_format", self.response_format, ("json_schema", "json_object", "text"))
        flag("cache", self.cache)
        for name in ("headers", "query_params", "extra_body"):
            if not isinstance(getattr(self, name), Mapping):
                raise InvalidInput(f"{name} must be a dict.")

    def complete(
        self, messages: Messages, schema: Json | None = None, read: Reader | None = None
    ) -> Completion:
        """Ask the model, for JSON that fits `schema` if there is one.

        `read` turns the text into the value, or raises ValueError; only what it can read is
        cached. Raises ProviderDown if the call may work later, or else GatewayError.
        """
        return LOOP.run(self._complete(messages, schema, read or str))

    async def acomplete(
        self, messages: Messages, schema: Json | None = None, read: Reader | None = None
    ) -> Completion:
        """As `complete`, from any event loop."""
        return await LOOP.arun(self._complete(messages, schema, read or str))

    async def _complete(self, messages: Messages, schema: Json | None, read: Reader) -> Completion:
        post = self._post(messages, schema)
        replies = cache.current() if self.cache else None
        if replies is None:
            return await self._ask(post, read)
        key = hashlib.sha256(encoded([str(post.url), self.headers]) + post.body).digest()
        async with _asking.setdefault((os.getpid(), key), asyncio.Lock()):
            if (text := replies.get(key)) is not None:
                try:
                    return Completion(text, read(text), Usage(cost_usd=0.0), cached=True)
                except ValueError:
                    pass  # another reader was content with it
            asked = time.time()
            completion = await self._ask(post, read)
            replies.put(key, completion.text, asked)
            return completion

    def _post(self, messages: Messages, schema: Json | None) -> Post:
        provider = self._provider
        url = provider.url(self.base_url, self._name, self.api_version and str(self.api_version))
        if self.query_params:
            url = url.copy_merge_params(self.query_params)
        headers = provider.headers(self.credential)
        headers |= {name.lower(): str(value) for name, value in self.headers.items()}
        provider.check_key(url, headers)
        body = {
            "model": self._name,
            **self._protocol.request(messages, schema, self.response_format),
        }
        if self.temperature is not None:
            body["temperature"] = self.temperature
        if cap := self.max_tokens or self._protocol.default_max_tokens:
            body[self.max_tokens_field or provider.max_tokens_field] = cap
        body = _merged(body, self.extra_body)
        return Post(url, encoded(body), headers, self.timeout_s, self.max_retries)

    async def _ask(self, post: Post, read: Reader) -> Completion:
        limits = self.max_concurrency, self.requests_per_minute
        reply = await send(post, limiter_for(post.place, self._name, *limits))
        usage = self._usage(reply) if isinstance(reply, dict) else Usage()
        try:
            text = self._text(post, reply)
            try:
                return Completion(text, read(text), usage)
            except ValueError as error:
                raise UnreadableReply(str(error)) from None
        except GatewayError as error:
            error.usage = usage
            raise

    def _text(self, post: Post, reply: Any) -> str:
        try:
            return self._protocol.text(reply).strip()
        except (LookupError, TypeError, AttributeError):
            said = post.scrubbed(encoded(reply).decode())[:200]
            raise UnreadableReply(f"{post.place} sent no chat reply, but {said}") from None

    def _usage(self, reply: Json) -> Usage:
        usage, seller = self._protocol.usage(reply), self._provider.name
        # A deployment's name says nothing of the price, so the reply's model is tried too.
        names = [self._name, str(reply.get("model") or "")]
        for name in reversed(names) if seller == "azure" else names:
            if (cost := cost_of(usage, name, seller)) is not None:
                return replace(usage, cost_usd=cost)
        return usage


def _merged(body: Json, extra: Json) -> dict[str, Any]:
    merged = dict(body)
    for key, value in extra.items():
        both_dicts = isinstance(value, Mapping) and isinstance(body.get(key), Mapping)
        merged[key] = _merged(body[key], value) if both_dicts else value
    return merged
