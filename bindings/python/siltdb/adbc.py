"""Silt through ADBC's driver manager, which pandas and Polars use to move whole columns."""

import os

from adbc_driver_manager import dbapi

from . import adbc_driver_path


def connect(
    database: str | os.PathLike[str] = ":memory:", *, autocommit: bool = False, **settings: object
) -> dbapi.Connection:
    """Opens a database as `siltdb.connect` does, and gives the driver manager's connection."""
    options = {f"silt.{name}": str(value) for name, value in settings.items()}
    return dbapi.connect(
        driver=adbc_driver_path(),
        db_kwargs={"uri": os.fspath(database), **options},
        autocommit=autocommit,
    )
