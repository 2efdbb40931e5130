import collections
import gc
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import duckboard  # noqa: F401  (turns onnxruntime's telemetry off before any test imports it)

SYSTEM_TESTS = Path(__file__).with_name("system")

# No test may power off the machine, even at an emulated empty battery.
os.environ["DUCKBOARD_POWEROFF_COMMAND"] = "true"
# A mistyped path may look like a Hub name. No client can connect to this address.
os.environ["HF_ENDPOINT"] = "none://no-hub"

# A sync in this process guards nothing, and waits for all that other tests have written. The tests
# of syncs watch the calls, and the power cuts run the real thing.
os.fsync = os.fstat

# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared(pytestconfig):
    """Trained policies, owners' configs and the simulator, which are not part of the project."""
    folder = Path(os.environ.get("DUCKBOARD_SHARED", pytestconfig.rootpath.parent / "shared"))
    if not (folder / "policies").is_dir():
        pytest.skip("no reference material: set DUCKBOARD_SHARED to its folder")
    return folder.resolve()


@pytest.fixture
def socket_path():
    """Outside tmp_path, whose names can pass the 108 bytes that a socket's path may have."""
    folder = tempfile.mkdtemp(prefix="duck")
    yield Path(folder) / "robot.sock"
    shutil.rmtree(folder)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == SYSTEM_TESTS:
            item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk every imported module and collected test


def pytest_terminal_summary(terminalreporter):
    """Prints what the tests that passed gave to `record_property(title, line)`."""
    sections = collections.defaultdict(list)
    for report in terminalreporter.getreports("passed"):
        for title, line in report.user_properties:
            sections[title].append(line)
    for title, lines in sections.items():
        terminalreporter.section(f"{title}: {len(lines)} passed", "-")
        terminalreporter.line("\n".join(lines))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI: {report.longrepr}"
    return report
