import os

import fsspec.config
import hypothesis
import imageio.v3 as iio
import pytest

import scenes
from support.batches import in_thread  # noqa: F401
from support.command import run
from support.models import badly_pointed, small_model, small_site  # noqa: F401
from support.servers import bucket  # noqa: F401
from support.sites import site, site_of  # noqa: F401

FIXTURE_MARKS = {"data": ["data"], "bucket": ["cluster"], "finished": ["cluster", "slow"]}

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")

# No test may find a developer's own bucket or credentials, or go looking for them on the network.
for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "FSSPEC_", "GOOGLE_"))]:
    del os.environ[name]
os.environ.update(
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AZURE_STORAGE_ANON="true",
    DO_NOT_TRACK="1",  # gcsfs would ask a metadata server where it runs
    FSSPEC_GS_TOKEN="anon",
    NO_GCE_CHECK="true",
    STORAGE_EMULATOR_HOST="http://127.0.0.1:9",
    NETRC=os.devnull,
    no_proxy="127.0.0.1",
)
fsspec.config.conf.clear()
fsspec.config.set_conf_env(fsspec.config.conf)


def pytest_addoption(parser):
    parser.addoption("--repin", action="store_true", help="rewrite tests/pinned_bits.json")


@pytest.hookimpl(tryfirst=True)  # before -m deselects
def pytest_collection_modifyitems(items):
    """Marks each test that uses a fixture of FIXTURE_MARKS, directly or through another fixture."""
    for item in items:
        for fixture in item.fixturenames:
            for mark in FIXTURE_MARKS.get(fixture, []):
                item.add_marker(mark)


def without_skip(report):
    """Turns a skip into a failure if TILESTEREO_FORBID_SKIPS is set."""
    if report.skipped and os.environ.get("TILESTEREO_FORBID_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"no test may be skipped here: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return without_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    """A whole file is skipped while it is collected."""
    return without_skip((yield))


@pytest.fixture(scope="session")
def data():
    """The folder of the public data sets. Without it, the test is skipped."""
    if not scenes.DATA.is_dir():
        pytest.skip(f"the public data sets are not in {scenes.DATA}; TILESTEREO_DATA can point to them")
    return scenes.DATA


@pytest.fixture(scope="session")
def motorcycle():
    """Middlebury's Motorcycle scene, as scikit-image ships it."""
    return scenes.motorcycle()


@pytest.fixture(scope="session")
def pair(tmp_path_factory, motorcycle):
    """Motorcycle as two PNG files."""
    folder = tmp_path_factory.mktemp("pair")
    iio.imwrite(folder / "left.png", motorcycle.left)
    iio.imwrite(folder / "right.png", motorcycle.right)
    return folder / "left.png", folder / "right.png"


@pytest.fixture(scope="session")
def finished(tmp_path_factory, pair):
    """The command's store for that pair, and what it printed. Copy the store before changing it."""
    store = tmp_path_factory.mktemp("finished") / "motorcycle.zarr"
    return store, run("match", *pair, store, "--range", 0, 69, "--tile", 256, "--workers", 2)
