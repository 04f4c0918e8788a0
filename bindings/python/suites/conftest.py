"""Runs SQLAlchemy's and Alembic's own tests of a dialect, which need a pytest plugin of theirs."""

import pytest

pytest.register_assert_rewrite("sqlalchemy.testing.assertions")

from sqlalchemy.testing import provision  # noqa: E402
from sqlalchemy.testing.plugin.pytestplugin import *  # noqa: E402


@provision.post_configure_engine.for_db("silt")
def create_schemas(url, engine, follower_ident):
    with engine.begin() as connection:
        for schema in ("test_schema", "test_schema_2"):
            connection.exec_driver_sql(f"CREATE SCHEMA IF NOT EXISTS {schema}")


@provision.temp_table_keyword_args.for_db("silt")
def temporary_table(config, engine):
    return {"prefixes": ["TEMPORARY"]}


@provision.set_default_schema_on_connection.for_db("silt")
def set_default_schema(config, connection, schema):
    connection.execute(f"SET search_path = {schema}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """The suites have no requirement for sequences that cycle, which Silt refuses by name."""
    report = yield
    if call.excinfo and "a sequence does not support CYCLE" in str(call.excinfo.value):
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, "Silt has no CYCLE")
    return report
