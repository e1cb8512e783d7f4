"""Requests to an OpenAI-compatible server."""

import os
import re
from typing import Any
from urllib.parse import urlsplit

import msgspec

from relabel_plugin.errors import InputError
from relabel_plugin.workflows.annotation.answers import Completion
from relabel_plugin.workflows.annotation.prompts import Prompt

DEFAULT_KEY_VARIABLE = "OPENAI_API_KEY"
_TOP_LOGPROB_COUNT = 5
_MAX_MESSAGE_LENGTH = 300
_REJECTION_STATUSES = 400, 403, 422
_ITEM_STATUSES = 400, 413, 422  # as for a prompt that is too long, or filtered


class RequestError(Exception):
    """A request failed, after the client's retries."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_item_error(self) -> bool:
        return self.status in _ITEM_STATUSES


class _Usage(msgspec.Struct):
    total_tokens: int | None = None


class _Response(msgspec.Struct):
    choices: list[Completion]
    usage: _Usage | None = None


def check_base_url(base_url: str) -> None:
    try:
        parts = urlsplit(base_url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"\s", base_url):
        raise InputError("base_url must be an http or https URL, such as http://localhost:8080/v1")
    if "@" in parts.netloc or parts.query:
        raise InputError(
            f"base_url cannot have credentials or a query; put the key in {DEFAULT_KEY_VARIABLE}"
        )


class ChatClient:
    """It is thread-safe once `is_connected`. Until then it drops the options that are rejected."""

    def __init__(
        self, base_url: str, model: str, api_key_env: str, timeout: float, max_tokens: int
    ) -> None:
        try:
            import openai
        except ImportError:
            raise InputError("annotate needs `pip install 'relabel_plugin[llm]'`") from None
        self._key = os.environ.get(api_key_env, "").strip()
        if not self._key and api_key_env != DEFAULT_KEY_VARIABLE:
            raise InputError("api_key_env must be the name of an environment variable that is set")
        if not re.fullmatch(r"[!-~]*", self._key):
            raise InputError(f"the key in {api_key_env} has a space or a non-ASCII character")
        # A redirect would send the text to another address, and a proxy can read plain HTTP.
        http_client = openai.DefaultHttpxClient(
            follow_redirects=False, trust_env=urlsplit(base_url).scheme == "https"
        )
        self._client = openai.OpenAI(
            base_url=base_url, api_key=self._key or "none", timeout=timeout, http_client=http_client
        )
        self._model, self._timeout, self.is_connected = model, timeout, False
        self._options: dict[str, Any] = {
            "logprobs": True,
            "top_logprobs": _TOP_LOGPROB_COUNT,
            "temperature": 0,
            "max_tokens": max_tokens,
            "response_format": None,  # from the prompt
        }

    def close(self) -> None:
        self._client.close()

    def complete(self, prompt: Prompt) -> tuple[Completion, int]:
        """The answer, and the number of tokens that the server counted."""
        options = self._options
        while True:
            try:
                response = self._send_request(prompt, options)
            except RequestError as error:
                if self.is_connected or (reduced := _drop_option(options, error)) == options:
                    raise
                options = reduced
            else:
                self._options, self.is_connected = options, True
                return response.choices[0], (response.usage or _Usage()).total_tokens or 0

    def _send_request(self, prompt: Prompt, options: dict[str, Any]) -> _Response:
        import openai

        arguments: dict[str, Any] = {"model": self._model, "messages": prompt.messages, **options}
        if "response_format" in options:
            schema = {"name": "answer", "strict": True, "schema": prompt.answer_schema}
            arguments["response_format"] = {"type": "json_schema", "json_schema": schema}
        try:
            content = self._client.chat.completions.with_raw_response.create(**arguments).content
            if (response := msgspec.json.decode(content, type=_Response)).choices:
                return response
        except openai.APITimeoutError:
            raise RequestError(f"no response within the timeout of {self._timeout:g} s") from None
        except openai.APIConnectionError as error:
            raise RequestError(self._redact(f"connection failed: {error.__cause__}")) from None
        except openai.APIStatusError as error:
            status, detail = error.status_code, error.response.text
            if error.response.is_redirect:
                detail = f"not following the redirect to {error.response.headers.get('location')}"
            raise RequestError(self._redact(f"HTTP {status}: {detail}"), status) from None
        except (msgspec.DecodeError, UnicodeDecodeError):
            pass
        raise RequestError("the response is not a chat completion")

    def _redact(self, message: str) -> str:
        message = message.replace(self._key, "***") if self._key else message
        return " ".join(message.split())[:_MAX_MESSAGE_LENGTH]


def _drop_option(options: dict[str, Any], error: RequestError) -> dict[str, Any]:
    """`options` without the first one that `error` rejects by name."""
    message = str(error).lower() if error.status in _REJECTION_STATUSES else ""
    if "max_completion_tokens" in message and "max_tokens" in options:
        return {k.replace("max_tokens", "max_completion_tokens"): v for k, v in options.items()}
    for suffix, pattern in (
        ("logprobs", "log.?prob"),
        ("temperature", "temperature"),
        ("response_format", "response.format|json.schema"),
    ):
        if suffix in options and re.search(pattern, message):
            return {name: value for name, value in options.items() if not name.endswith(suffix)}
    return options
