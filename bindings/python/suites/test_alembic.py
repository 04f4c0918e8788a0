from alembic.testing.suite import *
