"""Turns an HTTP request into the `StoredRequest` that is matched and stored.

Whatever differs between machines, accounts and SDK releases is taken out.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache
from itertools import count
from typing import Any
from urllib.parse import SplitResult, parse_qs, parse_qsl, quote, unquote, urlsplit

from llmtape._http.messages import SentRequest
from llmtape._http.rewrite import within_depth
from llmtape._request.blobs import may_hold_blob, read_form, shrink, stand_in
from llmtape._request.credentials import headers_with_any, is_credential_parameter, sent_in
from llmtape._request.masks import BUILT_IN
from llmtape._request.redact import Redactor, has_needless_escape
from llmtape._request.request import StoredRequest, canonical, map_texts, parse_json
from llmtape._request.rules import Rules
from llmtape._request.service_secrets import UNSURE

_BETA_HEADERS = ("anthropic-beta", "openai-beta")
_UPLOAD_HEADERS = ("x-goog-upload-command", "x-goog-upload-offset")
_BETA_AND_UPLOAD_HEADERS = frozenset(_BETA_HEADERS + _UPLOAD_HEADERS)
# The providers' headers that change an answer: guardrails, tiers, the model, or a part of a file.
_ANSWER_HEADERS = frozenset(
    [f"x-amzn-bedrock-{name}" for name in ("guardrailidentifier", "guardrailversion", "trace")]
    + [f"x-amzn-bedrock-{name}" for name in ("service-tier", "performanceconfig-latency")]
    + [f"x-amzn-sagemaker-target-{name}" for name in ("model", "variant", "container-hostname")]
    + ["x-amzn-sagemaker-inference-component"]
    + ["x-vertex-ai-llm-request-type", "x-vertex-ai-llm-shared-request-type"]
    + ["x-policy-id", "extra-parameters", "azureml-model-deployment", "x-ms-model-mesh-model-name"]
    + ["x-ms-oai-image-generation-deployment", "last-event-id", "range"]
    # With these, a gateway picks the provider or the deployment.
    + [f"x-portkey-{name}" for name in ("provider", "config", "custom-host", "azure-model-name")]
    + ["x-portkey-azure-deployment-id", "x-litellm-tags", "x-ai-eg-model"]
    + [f"helicone-{name}" for name in ("target-url", "target-provider", "openai-api-base")]
)
# Those that choose a service's operation, or the form of its answer.
_SERVICE_HEADERS = frozenset(
    [f"if-{name}" for name in ("match", "none-match", "modified-since", "unmodified-since")]
    + ["if-range", "range", "accept", "accept-language", "prefer", "last-event-id"]
    + ["x-amz-target", "x-amz-copy-source", "soapaction", "x-http-method-override"]
)
_FORM = "application/x-www-form-urlencoded"
_LONGEST_TEXT = 1 << 20  # bytes. A longer body is a file that nobody reads in a cassette.
OLLAMA_CALLS = ("/api/chat", "/api/generate")
_CONVERSE_CALLS = ("/converse", "/converse-stream")
_BATCH_NAME = re.compile(r"(^genai_batch_job|_dest)_\d{14}_[0-9a-f]{5}$")  # from Gemini's SDK
_PATH_VERSION = re.compile(r"/(v\d+(?:(?:alpha|beta)\d*)?)/")
_BODY_VERSION = re.compile(rb'"anthropic_version": ?"([\w.-]+)"')
_Slot = tuple[dict[str, Any], str]  # an object, and the field of it that holds an id
_GEMINI_CALLS = ("functionCall", "function_call")
_GEMINI_RESULTS = ("functionResponse", "function_response")
_LOOPBACK = re.compile(r"localhost|(?:::ffff:)?127(?:\.\d+){1,3}|0\.0\.0\.0|::1?")
_AZURE = "resource.openai.azure.com"
_VERTEX = "aiplatform.googleapis.com"
# Azure's `*.models.ai.azure.com` is not here: there the host chooses the model.
_HOSTS = (
    (r".+\.(?:openai|cognitiveservices|services\.ai)\.azure\.(?:com|us|cn)", _AZURE),
    (r".+\.api\.cognitive\.(?:microsoft\.(?:com|us)|azure\.cn)", _AZURE),
    (r"(?:[\w-]+-)?aiplatform(?:\.[\w-]+\.rep|\.mtls)?\.googleapis\.com", _VERTEX),
    (r"(bedrock[\w-]*?)(?:-fips)?\.[\w-]+\.api\.aws", r"\1.amazonaws.com"),
    (r"(aws-external-anthropic)\.[\w-]+\.api\.aws", r"\1.api.aws"),
    (r"[\w-]+\.api\.openai\.com", "api.openai.com"),
    (
        r"(?:vpce-[\w-]+\.)?(bedrock[\w-]*?)(?:-fips)?\.[\w-]+(?:\.vpce)?\.amazonaws\.com(?:\.cn)?",
        r"\1.amazonaws.com",
    ),
    (r"api\.cohere\.ai", "api.cohere.com"),
    (r"ai\.mongodb\.com", "api.voyageai.com"),  # Voyage's client picks one by the look of its key.
)
_BEDROCK_MODEL = re.compile(
    r"(?<=/model/).+(?=/(?:converse(?:-stream)?|invoke(?:-with-response-stream)?|count-tokens)$)"
)
_ARN_FIELD = re.compile(r".*(?:Arn|Identifier|Id)|foundationModel")
_PROJECT = re.compile(r"projects/[^/]+/locations/[^/]+/")
_ARN_REGION = r"(arn(?::|%3A)aws[\w-]*(?::|%3A)bedrock(?::|%3A))[\w-]+", r"\1"
_PATHS = (
    (r"/v1beta1?(?=/)", "/v1"),
    # Vertex leaves this out when it is given a key and no project.
    (rf"(?<=/){_PROJECT.pattern}", ""),
    (r"(?<=^/v1/workspaces/)[^/]+/(?=invoke/)", ""),  # Claude on Google Cloud
    (r"^/api/projects/[^/]+/(?=openai/)", "/"),  # Azure AI Foundry
    _ARN_REGION,
)
_RESOURCE_FIELD = re.compile(
    r"model|name|endpoint|engine|datastore|cached_?content|rag_?corp(?:us|ora)", re.IGNORECASE
)
_USERS_FIELDS = frozenset({"contents", "messages", "instances", "input", "labels"})


def normalize(
    sent: SentRequest, redactor: Redactor, match: Sequence[str] = ()
) -> tuple[StoredRequest, Redactor]:
    """The redactor that comes back knows the request's secrets."""
    if sent.kind.is_plain_http:
        return _plain(sent, redactor.for_kind(sent.kind), match)
    url, headers = sent.url, sent.headers
    if "?" in url:
        redactor = _knowing_query(redactor, url)
    body, redactor = _read_body(headers, sent.content, redactor)
    if sent.is_tool:
        return StoredRequest(f"{sent.method} {redactor.value(sent.path)}", (), body), redactor
    if type(body) is dict:
        body = _tidied(body, sent)
    betas = () if _BETA_AND_UPLOAD_HEADERS.isdisjoint(headers) else _betas(headers)
    address = normalize_url(sent.method, url, redactor, "port" in match)
    if headers.get("accept", "").startswith(("image/", "audio/")):  # in place of JSON
        match = (*match, "header.accept")
    counted = _counted_headers(headers, _ANSWER_HEADERS, redactor, match)
    return StoredRequest(address, betas, body, counted), redactor


def _plain(
    sent: SentRequest, redactor: Redactor, match: Sequence[str]
) -> tuple[StoredRequest, Redactor]:
    parts, (body, media_type) = urlsplit(sent.url), _plain_body(sent)
    with within_depth():
        body, redactor = _redacted(body, _knowing_query(redactor, sent.url))
    # A query is matched in any order, but the order of one name's values may have a meaning.
    seen, pairs = Counter[str](), []
    for name, value in _parameters(parts.query, redactor, UNSURE):
        seen[name] += 1
        pairs.append(f"{name}[{seen[name]}]={value}" if seen[name] > 1 else f"{name}={value}")
    address = redactor.address(_host(parts, "port" in match, ()) + (parts.path or "/"))
    url = f"{sent.method.upper()} {address}{'?' if pairs else ''}{'&'.join(sorted(pairs))}"
    headers = {name: v for name, v in sent.headers.items() if (name, v) != ("accept", "*/*")}
    if media_type:  # or a form would equal the JSON with the same fields
        headers["content-type"], match = media_type, (*match, "header.content-type")
    counted = _counted_headers(headers, _SERVICE_HEADERS, redactor, match)
    # Fingerprints leave this out of a body, as it is every model's default.
    flags = ("stream: false",) if type(body) is dict and body.get("stream") is False else ()
    return StoredRequest(url, flags, body, counted), redactor


def _plain_body(sent: SentRequest) -> tuple[Any, str]:
    """Its value, and its media type unless that is JSON's."""
    content, content_type = sent.content, sent.headers.get("content-type", "")
    media_type = content_type.partition(";")[0].strip().lower()
    if not content:
        return None, ""
    if media_type.startswith("multipart/"):
        return read_form(content_type, content) or stand_in(content), media_type
    try:
        text = content.decode()
    except UnicodeDecodeError:
        return stand_in(content), media_type
    # urllib calls any body a form.
    if "json" in media_type or (media_type in ("", _FORM) and text[0] in "{["):
        with suppress(ValueError, RecursionError):
            return shrink(parse_json(text)), "" if media_type == "application/json" else media_type
    if media_type == _FORM:
        with suppress(ValueError):
            fields = parse_qs(text, keep_blank_values=True, strict_parsing=True, errors="strict")
            return shrink({k: v[0] if len(v) == 1 else v for k, v in fields.items()}), media_type
    is_file = len(content) > _LONGEST_TEXT or "\0" in text
    return stand_in(content) if is_file else shrink(text), media_type


def port_and_credentials(sent: SentRequest, ignore: Sequence[str]) -> str:
    """What a service's stored request leaves out, less what the user ignores."""
    port = local_port(sent.url) if {"host", "port"}.isdisjoint(ignore) else None
    headers = headers_with_any(sent.headers)
    found = set(sent_in(sent.url, [h for h in headers if f"header.{h[0]}" not in ignore]))
    found.add("" if "header.authorization" in ignore else sent.signer)
    body = Rules(ignore).apply(StoredRequest("", (), _plain_body(sent)[0])).request.body
    in_body = Redactor().for_kind(sent.kind).knowing(body)
    return repr((port, sorted(found | in_body.known | in_body.dummies)))


def normalize_again(stored: StoredRequest, redactor: Redactor) -> StoredRequest:
    """A request that an earlier release stored, as it would be stored today."""
    stored = redacted(stored, redactor)
    if stored.is_tool:
        return stored
    body = deepcopy(stored.body)
    method, _, target = stored.url.partition(" ")
    url = f"https://{target}"
    if type(body) is dict:
        content = canonical(body).encode()
        body = _tidied(body, SentRequest("", method, url, stored.path, {}, content))
    with suppress(ValueError):  # A host that was redacted, or edited by hand, stays as it is.
        stored = replace(stored, url=normalize_url(method, url, redactor, False))
    return replace(stored, body=body)


def redacted(stored: StoredRequest, redactor: Redactor) -> StoredRequest:
    """A stored request, without the secrets that were not known when it was stored."""
    knowing = knowing_stored(stored, redactor)
    body, redactor = stored.body if knowing is redactor else knowing.value(stored.body), knowing
    address, mark, query = stored.url.partition("?")
    pairs = parse_qsl(query, keep_blank_values=True, errors="surrogateescape")
    query = "&".join(f"{_quote(k)}={_quote(redactor.parameter(k, v))}" for k, v in pairs)
    headers = tuple((name, redactor.parameter(name, value)) for name, value in stored.headers)
    return StoredRequest(redactor.address(address) + mark + query, stored.betas, body, headers)


def knowing_stored(stored: StoredRequest, redactor: Redactor) -> Redactor:
    """A redactor that knows the secrets which were left in a stored request."""
    if "?" in stored.url:
        redactor = _knowing_query(redactor, "?" + stored.url.partition("?")[2])
    raw = canonical([stored.body]).encode()[1:-1]
    may_hold_any = has_needless_escape(raw) or redactor.may_change(raw, stored.body)
    return redactor.knowing(stored.body) if may_hold_any else redactor


@lru_cache(maxsize=64)
def rules_without_secrets(rules: Rules, redactor: Redactor) -> Rules:
    """Cassettes and the journal spell out each mask."""
    masks = (mask if mask in BUILT_IN else redactor.mask(mask) for mask in rules.mask)
    return Rules(rules.ignore, filter(None, masks), rules.normalize)


def _tidied(body: dict[str, Any], sent: SentRequest) -> Any:
    """May change `body`."""
    if sent.path.endswith(OLLAMA_CALLS):
        # Ollama streams unless it is told not to. Another host may or may not be Ollama.
        body.setdefault("stream", True if sent.provider == "ollama" else None)
        if sent.provider == "ollama":
            _drop_empty(body, "tools", "options")
    _drop_noise(body)
    _respell_tool_calls(body)
    is_vertex = "aiplatform." in sent.url or "/locations/" in sent.url or "/publishers/" in sent.url
    if is_vertex and b"projects" in sent.content:
        body = map_texts(body, _without_project, _USERS_FIELDS)
    body = _without_what_sdks_make_up(body, sent.path)
    if b'"arn:aws' in sent.content:
        body = map_texts(body, _without_region, _USERS_FIELDS)
    return body


def local_port(url: str) -> int | None:
    """The port of a loopback server, which does not count unless `match` says so."""
    parts = urlsplit(url)
    return parts.port if _LOOPBACK.fullmatch(parts.hostname or "") else None


def api_version(url: str, headers: Mapping[str, str], content: bytes) -> str | None:
    if in_body := _BODY_VERSION.search(content):
        return in_body[1].decode()
    parts = urlsplit(url)
    in_query = parse_qs(parts.query).get("api-version", [None])[0]
    in_path = _PATH_VERSION.search(parts.path)
    return headers.get("anthropic-version") or in_query or (in_path[1] if in_path else None)


@lru_cache(maxsize=256)
def _knowing_query(redactor: Redactor, url: str) -> Redactor:
    return redactor.knowing({"query": dict(parse_qsl(urlsplit(url).query))})


def _read_body(
    headers: Mapping[str, str], content: bytes, redactor: Redactor
) -> tuple[Any, Redactor]:
    if not content:
        return None, redactor
    content_type = headers.get("content-type", "")
    if content_type.startswith("multipart/"):
        form = read_form(content_type, content)
        return (stand_in(content), redactor) if form is None else _redacted(form, redactor)
    if "x-goog-upload-offset" in headers:  # a file, even if it holds JSON
        return stand_in(content), redactor
    try:
        body = parse_json(content.decode())
        # Walking the body costs ten times as much as scanning its bytes.
        if has_needless_escape(content):
            return _redacted(shrink(body), redactor)
        raw = content
        if may_hold_blob(raw):
            body = shrink(body)
            raw = canonical([body]).encode()
        return _redacted(body, redactor) if redactor.may_change(raw, body) else (body, redactor)
    except (ValueError, RecursionError):
        return stand_in(content), redactor


def _redacted(body: Any, redactor: Redactor) -> tuple[Any, Redactor]:
    knowing = redactor.knowing(body)
    return knowing.value(body), knowing


def _counted_headers(
    headers: Mapping[str, str], counted: frozenset[str], redactor: Redactor, match: Sequence[str]
) -> tuple[tuple[str, str], ...]:
    if not match and counted.isdisjoint(headers):
        return ()
    # One that `match` lists is there even if it was not sent, so no older cassette can fit.
    listed = {entry.removeprefix("header.") for entry in match if entry != "port"}
    names = sorted(listed | counted.intersection(headers))
    values = (re.sub(*_ARN_REGION, headers.get(name, "")) for name in names)
    return tuple(zip(names, map(redactor.parameter, names, values), strict=True))


def _without_what_sdks_make_up(body: dict[str, Any], path: str) -> Any:
    body.pop("clientRequestToken", None)  # botocore makes up a new one for each call
    if path.endswith(_CONVERSE_CALLS):
        _drop_empty(body, "system", "inferenceConfig", "additionalModelRequestFields")
    # `upload_and_poll` lists the files in the order that their uploads happened to end.
    if path.endswith("/file_batches") and type(body.get("file_ids")) is list:
        body["file_ids"].sort(key=str)
    if not path.endswith(("/batchPredictionJobs", ":batchGenerateContent")):
        return body
    return map_texts(body, lambda text, _: _BATCH_NAME.sub(r"\1", text), _USERS_FIELDS)


def _drop_empty(body: dict[str, Any], *names: str) -> None:
    """Some clients send what others leave out."""
    for name in names:
        if body.get(name) in ([], {}):
            del body[name]


def _betas(headers: Mapping[str, str]) -> tuple[str, ...]:
    betas = {beta.strip() for name in _BETA_HEADERS for beta in headers.get(name, "").split(",")}
    betas.update(f"{name}: {headers[name]}" for name in _UPLOAD_HEADERS if name in headers)
    # The oauth beta only says how the client signed in.
    return tuple(sorted(beta for beta in betas if beta and not beta.startswith("oauth-")))


def _drop_noise(body: dict[str, Any]) -> None:
    body.pop("anthropic_version", None)
    body.pop("prompt_cache_key", None)
    if body.get("stream") is False:
        del body["stream"]
    if body.get("generationConfig") == {}:
        del body["generationConfig"]
    if type(betas := body.get("anthropic_beta")) is list:  # Bedrock's form of the header
        betas.sort(key=str)


def _respell_tool_calls(body: dict[str, Any]) -> None:
    """Frameworks make up the ids, and write the arguments' JSON anew. Works in place.

    Ids are numbered by order of appearance. One whose call is not in this request stays.
    """
    calls: list[_Slot] = []
    results: list[_Slot] = []
    _scan_items(body.get("messages"), calls, results)
    _scan_items(body.get("input"), calls, results)
    _scan_contents(body.get("contents"), calls, results)
    counted = body.get("input")  # by Bedrock's CountTokens
    _scan_converse(counted.get("converse") if type(counted) is dict else body, calls, results)
    if not calls:
        return
    for call, _ in calls:
        holder = call.get("function", call)
        if type(holder) is dict and type(holder.get("arguments")) is str:
            holder["arguments"] = _compact(holder["arguments"])
    defined = dict.fromkeys([holder[field] for holder, field in calls])
    kept = {holder[field] for holder, field in results} - defined.keys()
    free = (name for number in count(1) if (name := f"call_{number}") not in kept)
    names = dict(zip(defined, free, strict=False))
    for holder, field in calls + results:
        holder[field] = names.get(holder[field], holder[field])


@lru_cache(maxsize=1024)  # Each turn repeats the calls of all those before it.
def _compact(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments), ensure_ascii=False, separators=(",", ":"))
    except (ValueError, RecursionError):
        return arguments


def _scan_items(items: Any, calls: list[_Slot], results: list[_Slot]) -> None:
    """Messages and their content blocks, or the input of Responses and Gemini's interactions."""
    if type(items) is not list:
        return
    for item in items:
        if type(item) is not dict:
            continue
        if "role" in item:
            if "tool_call_id" in item:
                _note(results, item, "tool_call_id")
            elif type(tool_calls := item.get("tool_calls")) is list:
                for call in tool_calls:
                    _note(calls, call, "id")
            elif type(content := item.get("content")) is list:
                _scan_items(content, calls, results)
        elif "tool_use_id" in item:
            _note(results, item, "tool_use_id")
        elif type(kind := item.get("type")) is str and kind != "text":
            if "call_id" in item:
                _note(calls if kind.endswith("_call") else results, item, "call_id")
            elif kind.endswith("tool_use") or kind == "function_call":
                _note(calls, item, "id")
                _note(results, item.get("caller"), "tool_id")


def _scan_contents(contents: Any, calls: list[_Slot], results: list[_Slot]) -> None:
    if type(contents) is not list:
        return
    for content in contents:
        parts = content.get("parts") if type(content) is dict else None
        for part in parts if type(parts) is list else ():
            for name in part if type(part) is dict else ():
                if name in _GEMINI_CALLS:
                    _note(calls, part[name], "id")
                elif name in _GEMINI_RESULTS:
                    _note(results, part[name], "id")


def _scan_converse(request: Any, calls: list[_Slot], results: list[_Slot]) -> None:
    messages = request.get("messages") if type(request) is dict else None
    for message in messages if type(messages) is list else ():
        blocks = message.get("content") if type(message) is dict else None
        for block in blocks if type(blocks) is list else ():
            if type(block) is dict and "type" not in block:
                _note(calls, block.get("toolUse"), "toolUseId")
                _note(results, block.get("toolResult"), "toolUseId")


def _note(slots: list[_Slot], holder: Any, field: str) -> None:
    if type(holder) is dict and type(holder.get(field)) is str:
        slots.append((holder, field))


@lru_cache(maxsize=256)
def normalize_url(method: str, url: str, redactor: Redactor, with_port: bool) -> str:
    parts = urlsplit(url)
    path = parts.path or "/"
    # Each client escapes other characters of a model's id.
    path = _BEDROCK_MODEL.sub(lambda model: _respelled(model[0]), path)
    for pattern, replacement in _PATHS:
        path = re.sub(pattern, replacement, path, count=1)
    pairs = _parameters(parts.query, redactor)
    query = sorted("=".join(pair) for pair in pairs if pair != ("beta", "true"))
    address = redactor.address(_host(parts, with_port, _HOSTS) + path)
    return f"{method.upper()} {address}{'?' if query else ''}{'&'.join(query)}"


def _parameters(query: str, redactor: Redactor, kept: Sequence[str] = ()) -> list[tuple[str, str]]:
    return [
        (_quote(redactor.value(name)), _quote(redactor.parameter(name, value)))
        for name, value in parse_qsl(query, keep_blank_values=True, errors="surrogateescape")
        if name in kept or not is_credential_parameter(name)
    ]


def _without_project(text: str, field: str) -> str:
    """Vertex's resource names hold a project and a region."""
    project = _PROJECT.match(text)
    return text[project.end() :] if project and _RESOURCE_FIELD.fullmatch(field) else text


def _without_region(text: str, field: str) -> str:
    return re.sub(*_ARN_REGION, text) if _ARN_FIELD.fullmatch(field) else text


def _respelled(model: str) -> str:
    return quote(unquote(model, errors="surrogateescape"), safe=":", errors="surrogateescape")


def _host(parts: SplitResult, with_port: bool, aliases: Sequence[tuple[str, str]]) -> str:
    default_port = 443 if parts.scheme == "https" else 80
    host = (parts.hostname or "").removesuffix(".")
    if _LOOPBACK.fullmatch(host):
        return f"localhost:{parts.port or default_port}" if with_port else "localhost"
    for pattern, replacement in aliases:
        if match := re.fullmatch(pattern, host):
            return match.expand(replacement)
    if ":" in host:
        host = f"[{host}]"
    is_default = parts.port in (None, default_port)
    return host if is_default else f"{host}:{parts.port}"


def _quote(text: str) -> str:
    return quote(text, safe="/:,[]@", errors="surrogateescape")
