"""Where each provider's models are, and how a key is shown to it."""

import os
import re
from dataclasses import dataclass
from urllib.parse import quote

import httpx

from otel_evals.errors import InvalidInput
from otel_evals.gateway.credentials import key_in, key_of
from otel_evals.gateway.failures import GatewayError
from otel_evals.gateway.transport import checked_url
from otel_evals.suggestions import did_you_mean

ANTHROPIC_VERSION = "2026-10-21"


@dataclass(frozen=True, slots=True)
class Provider:
    name: str
    url_variables: tuple[str, ...]
    key_variables: tuple[str, ...]
    default_url: str | None = None
    key_header: str = "authorization"
    max_tokens_field: str = "max_tokens"

    def url(self, base_url: str | None, model: str, api_version: str | None) -> httpx.URL:
        """Where a chat request goes. The environment is read now."""
        variable = next((v for v in self.url_variables if os.environ.get(v, "").strip()), None)
        given = base_url or (os.environ[variable] if variable else self.default_url)
        if given is None:
            raise InvalidInput(
                f"No address is known for the provider {self.name!r}."
                f"{did_you_mean(self.name, KNOWN.keys() - {self.name})}"
                f" Give base_url, or set {self.url_variables[0]}."
            )
        if variable == "OLLAMA_HOST" and "://" not in given:
            given = f"http://{given}" if re.search(r":\d+$", given) else f"http://{given}:11434"
        base = checked_url(given, "base_url" if base_url else str(variable))
        path = base.raw_path.decode().partition("?")[0].rstrip("/")
        path = path.removesuffix("/chat/completions")
        if self.name == "anthropic":
            return base.copy_with(path=f"{path.removesuffix('/v1')}/v1/messages")
        if self.name == "azure" and api_version:
            base = base.copy_set_param("api-version", api_version)
        if self.name == "azure" and "/deployments/" not in path:
            dated = "api-version" in base.params
            path = path.removesuffix("/v1").removesuffix("/openai")
            path += f"/openai/deployments/{quote(model, safe='')}" if dated else "/openai/v1"
        elif self.name in ("ollama", "llamacpp") and not path:
            path = "/v1"
        return base.copy_with(path=f"{path}/chat/completions")

    def headers(self, credential: str | None) -> dict[str, str]:
        headers = {"anthropic-version": ANTHROPIC_VERSION} if self.name == "anthropic" else {}
        name = self.key_header
        key = key_of(credential) if credential else key_in(*self.key_variables)
        if key is None and self.name == "azure":
            name, key = "authorization", key_in("AZURE_OPENAI_AD_TOKEN")
        if key is not None:
            headers[name] = f"Bearer {key}" if name == "authorization" else key
        return headers

    def check_key(self, url: httpx.URL, headers: dict[str, str]) -> None:
        """Nothing is sent to a hosted API that is sure to refuse it."""
        hosted = (
            self.default_url
            and url.scheme == "https"
            and self.default_url.startswith(f"https://{url.host}")
        )
        if hosted and not headers.keys() & {self.key_header, "authorization"}:
            raise GatewayError(f"{self.name} needs a key: set {self.key_variables[0]}.")


KNOWN = {
    provider.name: provider
    for provider in (
        Provider(
            "openai",
            ("OPENAI_BASE_URL",),
            ("OPENAI_API_KEY",),
            "https://api.openai.com/v1",
            max_tokens_field="max_completion_tokens",
        ),
        Provider(
            "anthropic",
            ("ANTHROPIC_BASE_URL",),
            ("ANTHROPIC_API_KEY",),
            "https://api.anthropic.com",
            key_header="x-api-key",
        ),
        Provider(
            "azure",
            ("AZURE_OPENAI_ENDPOINT",),
            ("AZURE_OPENAI_API_KEY",),
            key_header="api-key",
            max_tokens_field="max_completion_tokens",
        ),
        Provider(
            "gemini",
            ("GEMINI_BASE_URL",),
            ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
            "https://generativelanguage.googleapis.com/v1beta/openai",
        ),
        Provider(
            "ollama",
            ("OLLAMA_BASE_URL", "OLLAMA_HOST"),
            ("OLLAMA_API_KEY",),
            "http://localhost:11434/v1",
        ),
        Provider(
            "llamacpp", ("LLAMACPP_BASE_URL",), ("LLAMACPP_API_KEY",), "http://localhost:8080/v1"
        ),
    )
}


def split_model(model: str) -> tuple[Provider, str]:
    """The provider and its name for the model. Any other provider speaks OpenAI's protocol."""
    match = re.fullmatch(r"([A-Za-z][\w.-]*)/(\S+)", model) if isinstance(model, str) else None
    if not match:
        raise InvalidInput(
            f"model must be provider/name, such as openai/gpt-4o-mini, not {model!r}."
            f" The providers are {', '.join(KNOWN)}, or any name together with base_url."
        )
    name = match[1].lower()
    stem = re.sub(r"\W", "_", name).upper()
    return KNOWN.get(name) or Provider(name, (f"{stem}_BASE_URL",), (f"{stem}_API_KEY",)), match[2]
