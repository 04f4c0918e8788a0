"""Silt's dialect for SQLAlchemy, whose address is `silt:///app.db`.

Silt speaks PostgreSQL's SQL, so this is SQLAlchemy's dialect for that with its own reflection.
The types and the `insert` of `sqlalchemy.dialects.postgresql` work with it.
"""

from importlib import import_module
from importlib.util import find_spec

from .dialect import SiltDialect

__all__ = ["SiltDialect"]

if find_spec("alembic"):
    import_module(".migrations", __name__)
