"""The tests of the package `dbapi-compliance`."""

import tempfile

import dbapi20
import pytest

import siltdb


class TestPep249(dbapi20.DatabaseAPI20Test):
    driver = siltdb

    def setUp(self):
        self.connect_args = (self.enterContext(tempfile.TemporaryDirectory()),)

    # The package leaves these two to each driver.
    def test_nextset(self):
        assert not hasattr(self._connect().cursor(), "nextset")

    def test_setoutputsize(self):
        cursor = self._connect().cursor()
        cursor.setoutputsize(2)
        assert cursor.execute("SELECT 'not cut short'").fetchone() == ("not cut short",)

    def test_non_idempotent_close(self):
        """PEP 249 is silent on a second `close()`, and `sqlite3` allows one."""
        connection = self._connect()
        connection.close()
        connection.close()
        with pytest.raises(siltdb.ProgrammingError):
            connection.cursor()
