import pytest

from tests.browser import Dashboard
from tests.processes import dashboard
from tests.studies import Inline


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """`evenhand` works in the same workspace, in the test's own process."""
    evenhand = Inline(tmp_path_factory.mktemp("home"))
    with dashboard(evenhand.home) as started:
        started.evenhand = evenhand
        yield started


@pytest.fixture
def study(server, request):
    """On the cheap source. A test whose point is the model chooses the practice models."""
    study = server.evenhand.create_study(request.node.name[:100])
    study.setup.set_source("avatars")
    study.setup.set_labeller("pixels")
    return study


@pytest.fixture
def visit(server, browser, study):
    """Open a page on the test's study. `beside` makes it another tab of that user's browser."""
    opened = []

    def arrive(screen="start", beside=None, **options):
        address = f"{server.url}/#study={study.id}&screen={screen}"
        opened.append(Dashboard(beside.page.context if beside else browser, address, **options))
        opened[-1].settle()
        return opened[-1]

    yield arrive
    for user in opened:
        user.page.context.close()
        assert not user.errors
        assert not [url for url in user.requests if not url.startswith((server.url, "data:", "blob:"))]
