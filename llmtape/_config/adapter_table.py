"""The packages that llmtape wraps, each with the module in `_adapters` whose `patch` does that.

This file imports nothing, and is plain enough for any Python: the pytest plugin reads it in every
project, and the start-up hook in every program.
"""

# The first import of one of these two kinds puts the wrappers in, under pytest and `llmtape run`.
HTTP_CLIENTS = {
    "httpx": "http.httpx",
    "httpx2": "http.httpx",
    "urllib3": "http.urllib3",
    "aiohttp": "http.aiohttp",
    "websockets.asyncio.client": "sockets.websockets",
    "websockets.sync.client": "sockets.websockets",
    "botocore": "aws.botocore",
    "aiobotocore": "aws.aiobotocore",
    "grpc": "grpc.hooks",
}
# These make only model calls, so `llmtape run --tape` refuses them in a Python without llmtape.
SDKS = {
    "dspy": "sdks.dspy_transport",
    "ollama": "sdks.ollama",
    "cohere": "sdks.cohere",
    "xai_sdk": "sdks.xai",
    "voyageai": "sdks.voyage",
    "openai": "sdks.openai",
    "anthropic": "sdks.anthropic",
    "google.genai": "sdks.gemini",
}
CLIENTS = {*HTTP_CLIENTS, *SDKS}

ADAPTERS = {
    **HTTP_CLIENTS,
    **SDKS,
    "litellm.llms.bedrock.base_aws_llm": "aws.litellm",
    "aws_sdk_bedrock_runtime.client": "aws.two_way",
    "google.api_core": "sdks.google_cloud",
    "google.cloud.aiplatform.utils.resource_manager_utils": "sdks.google_cloud",
    "mcp": "mcp.hooks",
    "mcp.client.stdio": "mcp.environment",
    "socket": "guard.network",
    "http.client": "http.http_client",
    "threading": "workers.threads",
    "concurrent.futures": "workers.pools",
    "concurrent.futures.thread": "workers.pools",
    "concurrent.futures.process": "workers.pools",
    "multiprocessing.pool": "workers.pools",
    "multiprocessing.process": "workers.processes",
    "subprocess": "workers.programs",
}
