from tests.support.manual import ROOT, blocks


def test_the_page_can_be_followed(project, server):
    [example] = [text for language, text in blocks(ROOT / "docs/grpc.md") if language == "python"]
    assert "Client()" in example
    project.run(example.replace("Client()", f"Client(api_host={server.address!r})"))
