"""The exceptions of PEP 249."""

import builtins


class Warning(builtins.UserWarning):
    """A statement succeeded, but perhaps not as its author meant it to."""


class Error(Exception):
    """The base of all of Silt's errors.

    Attributes:
        sqlstate: PostgreSQL's five characters for the failure, as `23505` for a duplicate key.
        table: The table whose constraint a row violated.
        constraint: The name of that constraint.
    """

    sqlstate: str = "HY000"
    table: str | None = None
    constraint: str | None = None


class InterfaceError(Error):
    """A failure of the module rather than of the database."""


class DatabaseError(Error):
    """A failure of the database. A damaged file raises this class itself."""


class DataError(DatabaseError):
    """A value is out of range, has the wrong form, or cannot be computed."""


class OperationalError(DatabaseError):
    """A conflict, a timeout, a cancellation, a limit, or a failure of the disk or of S3."""


class IntegrityError(DatabaseError):
    """A change would break a key or a constraint."""


class InternalError(DatabaseError):
    """A bug in Silt."""


class ProgrammingError(DatabaseError):
    """A mistake in the SQL or its parameters, or the use of something closed."""


class NotSupportedError(DatabaseError):
    """Silt does not implement this."""
