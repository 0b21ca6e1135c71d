"""The ways in which apps stream from the OpenAI and Anthropic clients."""

import asyncio

import anthropic
import openai

MESSAGES = [{"role": "user", "content": "Hi"}]
OPENAI = {"model": "gpt-4o-mini", "messages": MESSAGES}
ANTHROPIC = {"model": "claude-haiku-4-5", "messages": MESSAGES, "max_tokens": 99}
USAGE = {"stream_options": {"include_usage": True}}
STREAMS = [
    f"{provider} {style} {mode}"
    for provider in ("openai", "anthropic")
    for style in ("returned", "yielded", "helper", "yielded-helper")
    for mode in ("sync", "async")
]


def ask_openai(llm, stream):
    client = openai.OpenAI(base_url=llm.openai_url, api_key="k")
    return client.chat.completions.create(**OPENAI, stream=stream, **(USAGE if stream else {}))


def ask_anthropic(llm, stream):
    client = anthropic.Anthropic(base_url=llm.anthropic_url, api_key="k")
    return client.messages.create(**ANTHROPIC, stream=stream)


def text_in(event):
    """What an app's own loop would show of an event."""
    if getattr(event, "type", None) == "chunk":
        event = event.chunk
    if getattr(event, "choices", None):
        return event.choices[0].delta.content or ""
    return getattr(getattr(event, "delta", None), "text", "")


def read(way, llm, decorate, shown=None):
    """The texts that the caller gets, which are also added to `shown` as they come."""
    provider, style, mode = way.split()
    shown = [] if shown is None else shown
    if provider == "openai":
        client = openai.OpenAI if mode == "sync" else openai.AsyncOpenAI
        api, request = client(base_url=llm.openai_url, api_key="k").chat.completions, OPENAI | USAGE
    else:
        client = anthropic.Anthropic if mode == "sync" else anthropic.AsyncAnthropic
        api, request = client(base_url=llm.anthropic_url, api_key="k").messages, ANTHROPIC
    if mode == "sync":
        _read(style, api, request, decorate, shown)
    else:
        asyncio.run(_aread(style, api, request, decorate, shown))
    return shown


def _read(style, api, request, decorate, shown):
    def yielded():
        for event in api.create(**request, stream=True):  # noqa: UP028
            yield event

    def yielded_helper():
        with api.stream(**request) as events:
            yield from events

    def show(events):
        for event in events:
            shown.append(text_in(event))

    if style == "helper":
        with decorate(lambda: api.stream(**request))() as events:
            show(events)
    elif style == "returned":
        show(decorate(lambda: api.create(**request, stream=True))())
    else:
        show(decorate(yielded if style == "yielded" else yielded_helper)())


async def _aread(style, api, request, decorate, shown):
    async def returned():
        return await api.create(**request, stream=True)

    async def yielded():
        async for event in await api.create(**request, stream=True):
            yield event

    async def yielded_helper():
        async with api.stream(**request) as events:
            async for event in events:
                yield event

    async def show(events):
        async for event in events:
            shown.append(text_in(event))

    if style == "helper":
        async with decorate(lambda: api.stream(**request))() as events:
            await show(events)
    elif style == "returned":
        await show(await decorate(returned)())
    else:
        await show(decorate(yielded if style == "yielded" else yielded_helper)())
