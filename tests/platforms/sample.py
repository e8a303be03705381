"""A pytest plugin: `--one-in N` keeps the cases, this folder, and one in N of the other tests."""

import zlib

ALWAYS = ("tests/cases/", "tests/platforms/")


def pytest_addoption(parser):
    parser.addoption("--one-in", type=int, default=1, help="run one in this many tests")


def pytest_collection_modifyitems(config, items):
    def is_kept(name):  # by its name, so that a new test does not change which others run
        return name.startswith(ALWAYS) or not zlib.crc32(name.encode()) % config.option.one_in

    config.hook.pytest_deselected(items=[item for item in items if not is_kept(item.nodeid)])
    items[:] = [item for item in items if is_kept(item.nodeid)]
