"""The network guard, against two loopback servers."""

import socket

import pytest

HOSTS = """
    import socket

    def reachable():
        found = []
        for host, port in {servers}.items():
            try:
                socket.create_connection((host, port)).close()
                found.append(host[-1])
            except RuntimeError as error:
                assert f"{{host}} (port {{port}}) was refused" in str(error)
        return "".join(found)

    PORT = {servers}["127.0.0.2"]
"""


@pytest.fixture
def write(suite):
    """Writes tests in which `reachable()` is "12" if 127.0.0.1 and 127.0.0.2 both are."""
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.2", 0)) as two,
    ):
        servers = dict(server.getsockname() for server in (one, two))
        suite.write("hosts.py", HOSTS.format(servers=servers))
        start = "\n        from hosts import PORT, reachable, socket"
        yield lambda source: suite.write("test_a.py", start + source)


@pytest.fixture
def resolver(monkeypatch):
    """Names are looked up here: *.test is 127.0.0.2, and nothing else exists."""
    real = socket.getaddrinfo

    def getaddrinfo(host, *args, **kwargs):
        host = host.decode() if isinstance(host, bytes) else host
        if not (host.startswith("127.") or host.endswith(".test")):
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return real("127.0.0.2" if host.endswith(".test") else host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)


def test_the_marker_blocks_all_but_its_hosts_for_its_own_test(suite, write):
    write(
        r"""
        block = pytest.mark.llm_block_network
        @block
        def test_bare(): assert reachable() == ""
        @block(allowed_hosts=["127.0.0.1"])
        def test_listed(): assert reachable() == "1"
        @block(allowed_hosts=[r"127\.0\.0\.[2-9]"])
        def test_regex(): assert reachable() == "2"
        @block(allowed_hosts=["127.0.0"])
        def test_a_prefix_is_not_enough(): assert reachable() == ""
        def test_unmarked(): assert reachable() == "12"
        """
    )
    suite.run(passed=5)


def test_the_marker_beats_the_flag_and_the_flag_beats_the_fixture(suite, write):
    write(
        """
        @pytest.fixture
        def llmtape_config(): return {"allowed_hosts": ["127.0.0.1"]}

        def test_unmarked(request):
            assert reachable() == ("2" if request.config.option.llm_allowed_hosts else "1")
        @pytest.mark.llm_block_network(allowed_hosts=[])
        def test_marked(): assert reachable() == ""
        """
    )
    suite.run("--llm-block-network", passed=2)
    suite.run("--llm-block-network", r"--llm-allowed-hosts=other, 127.0.\d{1,3}.2,", passed=2)


def test_hosts_are_allowed_and_refused_by_name_for_every_kind_of_client(suite, write, resolver):
    write(
        """
        import asyncio
        pytestmark = pytest.mark.llm_block_network(allowed_hosts=["DB.test"])

        def test_allowed(): socket.create_connection(("db.test", PORT)).close()
        async def test_allowed_async():
            _, writer = await asyncio.open_connection("db.test", PORT)
            writer.close()
            await writer.wait_closed()
        @pytest.mark.parametrize("name", ["api.test", "no-such-name"])
        async def test_refused(name):
            with pytest.raises(RuntimeError, match=f"so {name} "):
                socket.create_connection((name, PORT))
            with pytest.raises(RuntimeError, match=f"so {name} "):
                await asyncio.open_connection(name, PORT)
        def test_connect_ex():
            with socket.socket() as sock, pytest.raises(RuntimeError):
                sock.connect_ex(("127.0.0.2", PORT))
        def test_datagram():
            with socket.socket(type=socket.SOCK_DGRAM) as sock, pytest.raises(RuntimeError):
                sock.sendto(b"x", ("127.0.0.2", PORT))
        """
    )
    suite.run(passed=6)


def test_recording_calls_get_out_and_nothing_else_does(suite, write):
    write(
        """
        import openai
        from tests.support.calls import ask_async

        @pytest.fixture
        def other():
            assert reachable() == ""
            yield
            assert reachable() == ""

        async def test_taped(other, llm_recorder):
            ask("sync")
            async with openai.AsyncOpenAI() as client:
                await ask_async(client, "async", stream=True)
            assert reachable() == ""
        def test_untaped(): ask("untaped")
        """
    )
    result = suite.run("--llm-block-network", "--llm-record", passed=1, failed=1)
    assert result.sent == ["sync", "async"]
    assert "so 127.0.0.1 (port" in result.text


def test_a_wrong_host_is_an_error_that_says_how_to_write_it(suite, write):
    write(
        """
        block = pytest.mark.llm_block_network
        wrong = [["*.test"], ["http://db.test"], ["db.test:80"], 5]
        cases = [pytest.param(0, marks=block(allowed_hosts=hosts)) for hosts in wrong]
        @pytest.mark.parametrize("_", cases)
        def test_wrong(_): pass
        @block(hosts=[])
        def test_keyword(): pass
        def test_after(): assert reachable() == "12"
        """
    )
    suite.run(errors=5, passed=1).stdout.fnmatch_lines(
        [
            "E*For subdomains, write*",
            "E*'http://db.test' as a host alone*",
            "E*'db.test:80' as a host alone*",
            "E*must be a list of strings, not 5.",
            "E*takes only allowed_hosts*",
        ]
    )
