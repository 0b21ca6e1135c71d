"""A streaming chat endpoint whose answers pass a guard before anyone sees them.

pip install fastapi uvicorn openai
OPENAI_API_KEY=... uvicorn app:app
curl -N localhost:8000/chat -H 'content-type: application/json' -d '{"message": "Hello"}'
"""

import os
from collections.abc import AsyncIterator

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from openai import AsyncOpenAI
from pydantic import BaseModel

import otel_evals as oe

MODEL = os.environ.get("MODEL", "gpt-4o-mini")

oe.init(project="chat")
app = FastAPI()
client = AsyncOpenAI()


class Question(BaseModel):
    message: str
    session_id: str | None = None


# The policy is in otel-evals.yaml, and an edit there takes effect without a restart.
@oe.observe(kind="llm", guard="safe-answers", stop_message=" [The rest was withheld.]")
async def reply(message: str, session_id: str | None) -> AsyncIterator[str]:
    oe.annotate(model=MODEL, session_id=session_id)
    messages = [{"role": "user", "content": message}]
    stream = await client.chat.completions.create(model=MODEL, messages=messages, stream=True)
    async with stream:  # a stop leaves this block, which ends the model's work and its billing
        async for chunk in stream:
            if chunk.choices and chunk.choices[0].delta.content:
                yield chunk.choices[0].delta.content


@app.post("/chat")
async def chat(question: Question) -> StreamingResponse:
    return StreamingResponse(reply(question.message, question.session_id), media_type="text/plain")
