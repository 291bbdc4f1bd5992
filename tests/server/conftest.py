"""Servers that several files of tests share."""

import functools

import pytest
from serving import Server

pytest.register_assert_rewrite("wire")

from wire import ATTENTION, DELTANET, STOCK  # noqa: E402


@pytest.fixture(scope="session")
def serve(environment):
    """Makes a server of the test's own, for a `with` block."""
    return functools.partial(Server, env=environment)


@pytest.fixture(scope="session")
def server(serve):
    """Three models with the default settings. The attention model is the first."""
    with serve("-m", ATTENTION, "-m", DELTANET, "-m", STOCK) as running:
        yield running
