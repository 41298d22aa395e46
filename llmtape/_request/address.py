"""Takes out of a URL whatever differs between machines, accounts and SDK releases."""

import re
from functools import lru_cache
from typing import Any
from urllib.parse import SplitResult, parse_qsl, quote, urlsplit

from llmtape._request.credentials import is_credential_parameter
from llmtape._request.redact import Redactor

_LOOPBACK = re.compile(r"localhost|(?:::ffff:)?127(?:\.\d+){1,3}|0\.0\.0\.0|::1?")
_AZURE = "resource.openai.azure.com"
_VERTEX = "aiplatform.googleapis.com"
# Azure's `*.models.ai.azure.com` is not here: there the host chooses the model.
_HOSTS = (
    (r".+\.(?:openai|cognitiveservices|services\.ai)\.azure\.(?:com|us|cn)", _AZURE),
    (r".+\.api\.cognitive\.(?:microsoft\.(?:com|us)|azure\.cn)", _AZURE),
    (r"(?:[\w-]+-)?aiplatform(?:\.[\w-]+\.rep|\.mtls)?\.googleapis\.com", _VERTEX),
    (r"(bedrock[\w-]*?)(?:-fips)?\.[\w-]+\.(?:amazonaws\.com|api\.aws)", r"\1.amazonaws.com"),
    (r"(aws-external-anthropic)\.[\w-]+\.api\.aws", r"\1.api.aws"),
    (r"[\w-]+\.api\.openai\.com", "api.openai.com"),
)
_PROJECT = re.compile(r"projects/[^/]+/locations/[^/]+/")
_PATHS = (
    (r"/v1beta1?(?=/)", "/v1"),
    # Vertex leaves this out when it is given a key and no project.
    (rf"(?<=/){_PROJECT.pattern}", ""),
    (r"(?<=^/v1/workspaces/)[^/]+/(?=invoke/)", ""),  # Claude on Google Cloud
    (r"^/api/projects/[^/]+/(?=openai/)", "/"),  # Azure AI Foundry
    (r"(arn(?::|%3A)aws[\w-]*(?::|%3A)bedrock(?::|%3A))[\w-]+", r"\1"),
)
_RESOURCE_FIELD = re.compile(
    r"model|name|endpoint|engine|datastore|cached_?content|rag_?corp(?:us|ora)", re.IGNORECASE
)
_USERS_FIELDS = frozenset({"contents", "messages", "instances", "input", "labels"})


@lru_cache(maxsize=256)
def normalize_url(method: str, url: str, redactor: Redactor) -> str:
    parts = urlsplit(url)
    path = parts.path or "/"
    for pattern, replacement in _PATHS:
        path = re.sub(pattern, replacement, path, count=1)
    query = sorted(
        f"{_quote(redactor.value(name))}={_quote(redactor.parameter(name, value))}"
        for name, value in parse_qsl(parts.query, keep_blank_values=True, errors="surrogateescape")
        if not is_credential_parameter(name) and (name, value) != ("beta", "true")
    )
    address = redactor.value(_host(parts) + path)
    return f"{method.upper()} {address}{'?' if query else ''}{'&'.join(query)}"


def is_vertex(url: str) -> bool:
    return "aiplatform." in url or "/locations/" in url or "/publishers/" in url


def drop_projects(value: Any, field: str = "") -> Any:
    """A copy of a Vertex body whose resource names have no project or region."""
    if isinstance(value, dict):
        return {
            name: item if name in _USERS_FIELDS else drop_projects(item, name)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [drop_projects(item, field) for item in value]
    project = _PROJECT.match(value) if isinstance(value, str) else None
    return value[project.end() :] if project and _RESOURCE_FIELD.fullmatch(field) else value


def _host(parts: SplitResult) -> str:
    host = (parts.hostname or "").removesuffix(".")
    if _LOOPBACK.fullmatch(host):
        return "localhost"
    for pattern, replacement in _HOSTS:
        if match := re.fullmatch(pattern, host):
            return match.expand(replacement)
    if ":" in host:
        host = f"[{host}]"
    is_default = parts.port in (None, 443 if parts.scheme == "https" else 80)
    return host if is_default else f"{host}:{parts.port}"


def _quote(text: str) -> str:
    return quote(text, safe="/:,[]@", errors="surrogateescape")
