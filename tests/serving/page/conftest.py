import socket
import threading
from contextlib import ExitStack, contextmanager
from itertools import count

import pytest
import uvicorn

from benchmarks.browser import CHROMIUM, LAPTOP, chromium
from benchmarks.person import Person
from monai_cylindrical.serving.project import open_project
from monai_cylindrical.serving.secret import behind_secret
from monai_cylindrical.serving.web import web_application


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium")
    with chromium() as launched:
        yield launched


@pytest.fixture
def new_tab(browser):
    """Gives a person at another tab of one browser. No tab's scripts may throw."""
    people = []
    with browser.new_context(viewport=LAPTOP) as context:
        yield lambda: people.append(Person(context.new_page())) or people[-1]
    assert [error for person in people for error in person.errors] == []


@pytest.fixture
def serving(tmp_path):
    """Serves a folder, and gives its project and address. Each start has a new secret, and the first one's port."""
    starts, port = count(), 0

    @contextmanager
    def serve(scans, **options):
        nonlocal port
        with ExitStack() as stack:
            project = stack.enter_context(open_project(scans, tmp_path / "app", **options))
            listener = stack.enter_context(socket.create_server(("127.0.0.1", port)))
            secret, port = f"secret{next(starts)}", listener.getsockname()[1]
            application = behind_secret(web_application(project), secret)
            server = uvicorn.Server(uvicorn.Config(application, log_config=None, ws="none", interface="asgi3"))
            (thread := threading.Thread(target=server.run, args=[[listener]])).start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            yield project, f"http://127.0.0.1:{port}/{secret}/"

    return serve
