"""An application's use of SQLAlchemy and Alembic. Their own tests are in `../suites`."""

import enum
from datetime import datetime
from decimal import Decimal
from uuid import UUID, uuid4

import pandas
import polars
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy.dialects import postgresql
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship


class State(enum.Enum):
    open = 1
    paid = 2


class Base(DeclarativeBase):
    pass


class Customer(Base):
    __tablename__ = "customer"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True, comment="As they write it")
    tags: Mapped[list[str] | None] = mapped_column(postgresql.ARRAY(sa.Text))
    profile: Mapped[dict | None] = mapped_column(postgresql.JSONB)
    orders: Mapped[list["Order"]] = relationship(cascade="all, delete-orphan")
    __table_args__ = (sa.Index("by_name", sa.func.lower(name), postgresql_where=id > 0),)


class Order(Base):
    __tablename__ = "order"
    id: Mapped[int] = mapped_column(sa.BigInteger, sa.Identity(), primary_key=True)
    token: Mapped[UUID] = mapped_column(default=uuid4)
    customer_id: Mapped[int] = mapped_column(sa.ForeignKey("customer.id", ondelete="CASCADE"))
    state: Mapped[State] = mapped_column(default=State.open)
    total: Mapped[Decimal] = mapped_column(sa.Numeric(10, 2), sa.CheckConstraint("total >= 0"))
    weight: Mapped[float | None]
    placed: Mapped[datetime] = mapped_column(sa.DateTime(True), server_default=sa.func.now())
    __table_args__ = (sa.Index("latest", customer_id, placed.desc()),)


@pytest.fixture(params=["folder", "memory"])
def engine(request, path):
    engine = sa.create_engine(
        f"silt:///{path}?timeout=9" if request.param == "folder" else "silt://"
    )
    Base.metadata.create_all(engine)
    yield engine
    engine.dispose()


def test_the_orm(engine):
    with Session(engine) as session, session.begin():
        orders = [Order(total=Decimal("1.10")), Order(total=Decimal("2.20"), state=State.paid)]
        session.add(Customer(name="Ada", tags=["new"], profile={"age": 36}, orders=orders))
        with pytest.raises(sa.exc.IntegrityError), session.begin_nested():
            session.add(Customer(name="Ada"))
    with Session(engine) as session, session.begin():
        ada = sa.select(Customer).where(Customer.profile["age"].as_integer() == 36)
        ada = session.scalars(ada.where(Customer.tags.contains(["new"])).with_for_update()).one()
        assert sorted(order.state.name for order in ada.orders) == ["open", "paid"]
        doubled = Order.total * 2
        assert session.scalar(sa.select(doubled).group_by(doubled).order_by(doubled)) == Decimal(
            "2.20"
        )
        insert = postgresql.insert(Customer).values(name="Ada", tags=[])
        upsert = insert.on_conflict_do_update(
            index_elements=["name"], set_={"tags": insert.excluded.tags}
        )
        assert session.execute(upsert.returning(Customer.id, Customer.tags)).one() == (ada.id, [])
    Base.metadata.drop_all(engine)
    assert sa.inspect(engine).get_table_names() == sa.inspect(engine).get_enums() == []


def test_alembic_finds_no_change_where_there_is_none_and_each_that_it_makes(engine):
    with engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, Base.metadata) == []
        op = Operations(context)
        op.add_column("customer", sa.Column("age", sa.Integer, server_default="0", nullable=False))
        op.alter_column("order", "total", type_=sa.Numeric(12, 2))
        op.drop_index("latest")
        changes = compare_metadata(context, Base.metadata)
        kinds = {change[0][0] if isinstance(change, list) else change[0] for change in changes}
        assert kinds == {"remove_column", "modify_type", "add_index"}
        op.rename_table("order", "purchase")
        connection.rollback()
        assert compare_metadata(context, Base.metadata) == []


def test_a_reflected_search_index_keeps_its_options(engine):
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE note (id INTEGER PRIMARY KEY, body TEXT)")
        connection.exec_driver_sql("INSERT INTO note VALUES (1, 'merging')")
        connection.exec_driver_sql(
            "CREATE INDEX words ON note USING fts (body) WITH (stemmer = 'english')"
        )
        (index,) = sa.Table("note", sa.MetaData(), autoload_with=connection).indexes
        index.drop(connection)
        index.create(connection)
        found = connection.exec_driver_sql("SELECT id FROM note WHERE matches(body, 'merge')")
        assert found.all() == [(1,)]
        connection.exec_driver_sql("DROP TABLE note")


def test_pandas_and_polars(engine):
    data = {"id": [1, 2], "Full name": ["a", None], "seen": [datetime(2026, 1, 2), None]}
    pandas.DataFrame(data).to_sql("t", engine, index=False)
    polars.DataFrame(data).write_database("t", engine, if_table_exists="append")
    assert pandas.read_sql("t", engine).id.tolist() == [1, 2, 1, 2]
    with engine.connect() as connection:
        for source in (connection, connection.connection.dbapi_connection):
            found = polars.read_database("SELECT DISTINCT * FROM t ORDER BY id", source)
            assert found.to_dict(as_series=False) == data
