import pytest

import siltdb


@pytest.fixture
def path(tmp_path):
    return tmp_path / "app.db"


@pytest.fixture
def conn(path):
    connection = siltdb.connect(path)
    connection.executescript("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT)")
    yield connection
    connection.close()
