import pytest

from tests.workflows.annotation.helpers import make_error, start_server


@pytest.fixture
def server(monkeypatch):
    """A test sets its `make_reply`."""
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with start_server(lambda _: make_error(404)) as server:
        yield server
