"""What only SQLAlchemy's sessions can do, and do wrong."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from returns.result import Failure, Result, Success
from sqlalchemy import MetaData, NullPool, create_engine, event, text
from sqlalchemy.exc import OperationalError
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, sessionmaker

from saga_result import Retry, fail, run, with_compensation
from saga_result._database.table import check_dialect
from saga_result.sqlalchemy import Database, key_table
from saga_result.sqlalchemy._locks import _TAKES_LOCKS
from tests.database.shops import Hold, with_driver

ON = ["sqlalchemy"]

TAKE_ONE = text("UPDATE stock SET units = units - 1")


class Base(DeclarativeBase):
    pass


class Stock(Base):
    __tablename__ = "stock"
    units: Mapped[int] = mapped_column(primary_key=True)


@pytest.mark.parametrize(("answer", "rows"), [(None, [(10,), (99,)]), (Failure("no"), [(10,)])])
def test_objects_that_were_only_added_go_with_the_answer(shop, answer, rows):
    run(shop.db.step(lambda session: session.add(Stock(units=99)) or answer)())
    found = shop.query("SELECT units FROM stock ORDER BY units")
    shop.query("DELETE FROM stock WHERE units = 99")
    assert found == rows


def test_a_step_cannot_commit(shop):
    @shop.db.step
    def commits(session):
        session.execute(TAKE_ONE)
        session.begin_nested()
        session.commit()

    with pytest.raises(RuntimeError, match="must not commit"):
        run(commits())
    assert (shop.stock, shop.states) == (10, [])


def test_a_step_that_rolls_back_may_only_refuse(shop):
    @shop.db.step
    def rolls_back(session, answer):
        session.rollback()
        session.execute(TAKE_ONE)
        return answer

    with pytest.raises(RuntimeError, match="rolled its transaction back and then returned a success"):
        run(rolls_back(None))
    assert (run(rolls_back(Failure("no"))), shop.stock, shop.states) == (Failure("no"), 10, ["refused"])


def test_a_step_may_use_savepoints(shop):
    @shop.db.step
    def takes_one(session):
        with session.begin_nested():
            session.execute(TAKE_ONE)
        with session.begin_nested() as savepoint:
            session.execute(TAKE_ONE)
            savepoint.rollback()

    assert (run(takes_one()), shop.stock) == (Success(None), 9)


def test_a_caller_that_has_only_read_or_has_committed_is_no_obstacle(shop):
    assert shop.run_after("SELECT units FROM stock", shop.reserve(1)) == Success(Hold(9))
    with shop.sessions() as session:
        session.execute(TAKE_ONE)
        session.commit()
        session.execute(text("SELECT 1"))
        assert run(shop.reserve(1)) == Success(Hold(7))


@pytest.mark.parametrize(
    ("statement", "locks"),
    [
        ("SELECT last_update, lock FROM t WHERE verb = 'delete'", False),
        ("WITH a AS (SELECT 1) SELECT * FROM a", False),
        ("SELECT * FROM t\nFOR NO KEY UPDATE", True),
        ("/* traced */ -- twice\n insert into t values (1)", True),
        ("WITH a AS (DELETE FROM t RETURNING *) SELECT * FROM a", True),
        ("BEGIN IMMEDIATE", True),
        ("BEGIN", False),
    ],
)
def test_which_statements_take_locks(statement, locks):
    assert bool(_TAKES_LOCKS.match(statement)) is locks


def test_sessions_that_give_no_transaction_of_their_own_are_refused(shop):
    autocommit = create_engine(with_driver(shop.url), isolation_level="AUTOCOMMIT", poolclass=NullPool)
    with pytest.raises(TypeError, match="AUTOCOMMIT"):
        run(Database(sessionmaker(autocommit)).step(lambda session: None)())
    with shop.engine.connect() as connection, pytest.raises(TypeError, match="bound to one engine"):
        Database(sessionmaker(connection))
    with pytest.raises(TypeError, match="got binds="):
        Database(sessionmaker(shop.engine, binds={Stock: autocommit}))
    with pytest.raises(TypeError, match=r"write Database\(sessionmaker\(engine\)\)"):
        Database(shop.engine)
    assert shop.states == []


def test_sessions_may_be_bound_later(shop):
    sessions = sessionmaker()
    nothing = Database(sessions).step(lambda session: None)
    with pytest.raises(TypeError, match="bound to one engine"):
        run(nothing())
    sessions.configure(bind=shop.engine)
    assert (run(nothing()), shop.states) == (Success(None), ["done"])


def test_serializable_deliveries_agree_after_a_retry(shop, one_run_id):
    engine = create_engine(with_driver(shop.url), isolation_level="SERIALIZABLE", poolclass=NullPool)

    @Database(sessionmaker(engine)).step(retry=Retry(on=OperationalError, attempts=10, initial=0.01))
    def take_one(session):
        session.execute(TAKE_ONE)

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda _: run(take_one()), range(6))) == [Success(None)] * 6
    assert shop.stock == 9


def test_sqlite_may_send_its_own_begin(tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path}/db", connect_args={"isolation_level": None}, poolclass=NullPool)
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"))
    key_table(metadata := MetaData())
    metadata.create_all(engine)
    db = Database(sessionmaker(engine))
    db.create_table()
    assert (run(db.step(lambda session: None)()), db.prune(0)) == (Success(None), 1)


async def awaits(session): ...
def takes_nothing(): ...
def method(self, session): ...
def yields(session):
    yield


@pytest.mark.parametrize(
    ("sessions", "function", "message"),
    [
        (sessionmaker, awaits, "with `def`"),
        (async_sessionmaker, lambda session: None, "with `async def`"),
        (sessionmaker, takes_nothing, "session as its first parameter"),
        (sessionmaker, method, "once it is bound"),
        (sessionmaker, yields, "use @saga"),
        (sessionmaker, "reserve", "pass options by keyword"),
    ],
)
def test_a_function_of_the_wrong_shape_is_refused(sessions, function, message):
    with pytest.raises(TypeError, match=message):
        Database(sessions()).step(function)


def test_other_databases_and_schemas_are_refused():
    with pytest.raises(TypeError, match="PostgreSQL or SQLite, and this one is mysql"):
        check_dialect("mysql")
    with pytest.raises(ValueError, match="search path"):
        key_table(MetaData(schema="shop"))


def test_several_processes_may_create_the_table_at_once(shop):
    """Another gets in between this one's check and its CREATE."""
    shop.query("DROP TABLE saga_result_keys")
    other = Database(sessionmaker(create_engine(with_driver(shop.url), poolclass=NullPool)))
    with shop.watching(lambda statement: "CREATE TABLE" in statement and other.create_table()):
        shop.db.create_table()
    assert run(shop.reserve(1)) == Success(Hold(9))


def test_sessions_need_not_begin_by_themselves(shop):
    db = Database(sessionmaker(shop.engine, autobegin=False))
    take_one = db.step(lambda session, answer: session.execute(TAKE_ONE) and answer)
    assert [run(take_one(answer)) for answer in (None, Failure("no"))] == [Success(None), Failure("no")]
    assert (shop.stock, db.prune(0)) == (9, 2)


def test_a_plain_sessionmaker_may_make_async_sessions(shop):
    engine = create_async_engine(with_driver(shop.url, is_async=True), poolclass=NullPool)

    @Database(sessionmaker(engine, class_=AsyncSession)).step
    async def take_one(session):
        await session.execute(TAKE_ONE)

    assert (run(take_one()), shop.stock) == (Success(None), 9)


def test_a_step_may_not_promise_an_orm_row_but_an_undo_runs_all_the_same(shop):
    @shop.db.step
    def put_back(session, hold) -> Result[Stock, str]:
        session.execute(text("UPDATE stock SET units = units + 1"))
        return Success(Stock(units=10))

    with pytest.raises(TypeError, match="no ORM row"):
        run(put_back(None))
    assert (run(with_compensation(shop.reserve(1), put_back).bind(fail)), shop.stock) == (Failure(Hold(9)), 10)
