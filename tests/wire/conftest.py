import contextlib
import importlib.util
import threading
from pathlib import Path

import pytest
import uvloop

from tests.wire.harness import WAIT_S, Served
from tests.wire.raw_client import RawClient

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def probes():
    """Compiled here, because handlers are C-level classes that Python cannot subclass."""
    from Cython.Build import cythonize
    from setuptools import Distribution, Extension

    build = str(ROOT / "build" / "probes")
    source = Extension("probes", ["tests/wire/probes.pyx"], include_dirs=["csrc"], extra_compile_args=["-O0"])
    with contextlib.chdir(ROOT):
        extensions = cythonize([source], build_dir=build, language_level=3, quiet=True)
        command = Distribution({"ext_modules": extensions}).get_command_obj("build_ext")
        command.build_lib = command.build_temp = build
        command.ensure_finalized()
        command.run()
    spec = importlib.util.spec_from_file_location("probes", command.get_ext_fullpath("probes"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def loop():
    loop = uvloop.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield loop
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture(params=["native", "grpcio"])
def kind(request):
    return request.param


@pytest.fixture
def serve(loop, probes, kind, caplog):
    """Starts listeners. Afterwards, checks that they logged no error and hold no memory."""
    started = []

    def start(*arguments, **settings):
        started.append(Served(loop, probes, kind, *arguments, **{"drain_s": 0.3, **settings}))
        return started[-1]

    yield start
    for served in started:
        served.sync()
        served.close().result(WAIT_S)
        assert kind == "grpcio" or served.listener.buffered_bytes == 0
    assert [record.getMessage() for record in caplog.get_records("call") if record.levelname == "ERROR"] == []


@pytest.fixture
def served(serve):
    """Its turns never run out, so it goes on reading while a test holds the sync back."""
    return serve(turn_s=60)


@pytest.fixture
def channel(served):
    with served.channel() as channel:
        yield channel


@pytest.fixture
def connect():
    clients = []

    def open_client(served, **settings):
        clients.append(RawClient(served.address, **settings))
        return clients[-1]

    yield open_client
    for client in clients:
        client.socket.close()
