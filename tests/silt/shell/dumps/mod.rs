//! Dumps from SQLite, from PostgreSQL and from Silt itself.
//!
//! Each `*-dump.sql` is what the real program wrote for the `*-source.sql` beside it. The rows that
//! arrive are compared with SQLite's own, and with the text that PostgreSQL gave for them.

mod generator;
mod sqlite;
mod translation;

use rusqlite::types::Value as Lite;
use siltdb::Value;
use siltdb::blocking::Database;

use crate::library::required;
use crate::program::{Desk, assert_has};

const SQLITE_DUMP: &str = include_str!("sqlite-dump.sql");
const POSTGRES_DUMP: &str = include_str!("postgres-dump.sql");

/// Loads `dump` into `first`, and the `.dump` of that into `second`, whose own must be the same.
fn load_twice(desk: &Desk, dump: &str) -> [&'static str; 2] {
    let loaded = desk.run(&["first"], dump);
    assert!(
        loaded.status == 0 && loaded.err.lines().all(|line| line.contains("as text")),
        "{}",
        loaded.err
    );
    let own = desk.csv("first", ".dump");
    desk.csv("second", &own);
    assert_eq!(desk.csv("second", ".dump"), own);
    ["first", "second"]
}

#[track_caller]
fn assert_refused(desk: &Desk, db: &str, sql: &str, parts: &[&str]) {
    let ran = desk.run(&[db], sql);
    assert_eq!(ran.status, 1, "{sql}");
    assert_has(&ran.err, parts);
}

fn is_same(ours: &Value, theirs: &Lite) -> bool {
    match (ours, theirs) {
        (Value::Null, Lite::Null) => true,
        (Value::Boolean(ours), Lite::Integer(theirs)) => i64::from(*ours) == *theirs,
        (Value::Double(ours), Lite::Real(theirs)) => ours == theirs,
        (Value::Decimal(ours), Lite::Real(theirs)) => ours.to_string() == format!("{theirs:.2}"),
        (Value::Bytes(ours), Lite::Blob(theirs)) => ours == theirs,
        (_, Lite::Integer(theirs)) => ours.to_string() == theirs.to_string(),
        (_, Lite::Real(theirs)) => ours.to_string() == theirs.to_string(),
        (_, Lite::Text(theirs)) => ours.to_string() == *theirs,
        _ => false,
    }
}

fn assert_equal_to_sqlite(database: &Database) {
    let sqlite = rusqlite::Connection::open_in_memory().unwrap();
    sqlite.execute_batch("PRAGMA foreign_keys=OFF").unwrap();
    sqlite.execute_batch(include_str!("sqlite-source.sql")).unwrap();
    for table in ["Order Lines", "order", "stock-item", "readings", "paid totals", "big_orders"] {
        let keys = if table == "Order Lines" { "1, 2" } else { "1 NULLS LAST" };
        let sql = format!("SELECT * FROM \"{table}\" ORDER BY {keys}");
        let mut statement = sqlite.prepare(&sql).unwrap();
        let width = statement.column_count();
        let theirs = statement.query_map([], |row| (0..width).map(|i| row.get(i)).collect());
        let theirs: Vec<Vec<Lite>> = theirs.unwrap().map(Result::unwrap).collect();
        let ours = database.connect().query(&sql, &[]).unwrap();
        let ours: Vec<_> = ours.map(|row| row.unwrap().values().to_vec()).collect();
        let (ours, theirs) = (ours.concat(), theirs.concat());
        assert!(!ours.is_empty() && ours.len() == theirs.len(), "{table}: {ours:?}");
        for (ours, theirs) in ours.iter().zip(&theirs) {
            assert!(is_same(ours, theirs), "{table}: {ours:?} is not {theirs:?}");
        }
    }
}

#[test]
fn a_database_arrives_equal_from_sqlite() {
    let desk = Desk::new();
    for db in load_twice(&desk, SQLITE_DUMP) {
        assert_equal_to_sqlite(&Database::open(desk.path(db)).unwrap());
        assert_eq!(desk.csv(db, ".indexes"), "by sku\nby_due\n");
        let lines = "INSERT INTO \"Order Lines\" VALUES";
        assert_refused(&desk, db, &format!("{lines} (9, 1, 7, 1)"), &["foreign key"]);
        assert_refused(&desk, db, &format!("{lines} (1, 1, 9, 1)"), &["foreign key"]);
        assert_refused(&desk, db, &format!("{lines} (1, 1, 7, -1)"), &["price"]);
        let script = "INSERT INTO \"order\" DEFAULT VALUES RETURNING id, paid, note;
            DELETE FROM \"order\" WHERE id = 1; SELECT count(*) FROM \"Order Lines\";";
        assert_eq!(desk.csv(db, script), "41,false,none\n1\n");
    }
}

#[test]
fn the_library_loads_a_dump_of_sqlite_too() {
    let database = Database::open(":memory:").unwrap();
    database.connect().execute_batch(SQLITE_DUMP).unwrap();
    assert_equal_to_sqlite(&database);
}

#[test]
fn an_orphan_in_a_dump_of_sqlite_stores_nothing() {
    let desk = Desk::new();
    let dump = SQLITE_DUMP.replace("VALUES(2,1,NULL,", "VALUES(77,1,NULL,");
    assert_refused(&desk, "db", &dump, &["nothing was committed", "Order Lines", "77"]);
    assert_eq!(desk.csv("db", ".tables"), "");
}

/// Compares each table with the rows that `dump` has for it, and gives their number.
fn assert_equal_to_copies(desk: &Desk, db: &str, dump: &str) -> usize {
    let as_postgres = |line: &str| {
        let cells = line.split('\t').map(|cell| match cell {
            "true" | "false" => &cell[..1],
            _ => cell,
        });
        cells.collect::<Vec<_>>().join("\t")
    };
    let (mut lines, mut count) = (dump.lines(), 0);
    while let Some(copy) = lines.find_map(|line| line.strip_suffix(" FROM stdin;")) {
        let mut theirs: Vec<_> =
            lines.by_ref().take_while(|l| *l != "\\.").map(as_postgres).collect();
        let ours = desk.csv(db, &format!("{copy} TO stdout"));
        let mut ours: Vec<_> = ours.lines().map(as_postgres).collect();
        theirs.sort();
        ours.sort();
        assert_eq!(ours, theirs, "{copy}");
        count += ours.len();
    }
    count
}

#[test]
fn a_database_arrives_equal_from_postgres() {
    let desk = Desk::new();
    for db in load_twice(&desk, POSTGRES_DUMP) {
        assert_eq!(assert_equal_to_copies(&desk, db, POSTGRES_DUMP), 12);
        assert_eq!(desk.csv(db, ".indexes"), "by_due\nby_token\n");
        let comment = desk.csv(db, "SELECT comment FROM silt.comments WHERE object_name = 'lines'");
        assert_eq!(comment, "What was ordered; one row each\n");
        assert_refused(&desk, db, "INSERT INTO lines VALUES (9, 1)", &["foreign key"]);
        let orders = "INSERT INTO \"order\"";
        assert_refused(&desk, db, &format!("{orders} VALUES (9, 1)"), &["GENERATED ALWAYS"]);
        assert_refused(&desk, db, "UPDATE \"order\" SET state = 'x'", &["state_check"]);
        let script = "SELECT * FROM totals ORDER BY id; SELECT * FROM big_orders;
            SELECT nextval('tickets');
            INSERT INTO \"Customer List\" VALUES (DEFAULT, 'new') RETURNING id, country, tags;
            INSERT INTO \"order\" (customer) VALUES (4) RETURNING id, state, due - current_date;";
        assert_eq!(desk.csv(db, script), "1,19.99,1\n2,,0\n1\n105\n4,DE,{}\n3,new,30\n");
    }
}

/// `SILT_PG_DUMP` names any further output of `pg_dump`, such as Chinook's.
#[test]
#[ignore = "needs SILT_PG_DUMP"]
fn a_given_dump_of_postgres_arrives_equal() {
    let path = required("SILT_PG_DUMP");
    let (desk, dump) = (Desk::new(), std::fs::read_to_string(path).unwrap());
    for db in load_twice(&desk, &dump) {
        assert!(assert_equal_to_copies(&desk, db, &dump) > 0);
        let keys = desk.csv(db, "SELECT count(*) FROM silt.objects WHERE kind = 'foreign key'");
        assert_eq!(keys.trim(), dump.matches(" FOREIGN KEY (").count().to_string());
    }
}

#[test]
fn definitions_keep_runs_of_quotes() {
    let desk = Desk::new();
    let script = r#"
        CREATE TABLE t (a TEXT DEFAULT 'x''''y', "b""""" TEXT DEFAULT N'\''' CHECK ("b""""" <> ''''''));
        CREATE VIEW v AS SELECT a || '''''' || "b""""" AS joined FROM t;"#;
    for db in load_twice(&desk, script) {
        assert_eq!(desk.csv(db, "INSERT INTO t DEFAULT VALUES; TABLE v"), "x''y''\\'\n");
        assert_refused(&desk, db, "INSERT INTO t VALUES ('', '''''')", &["check"]);
    }
}

#[test]
fn every_type_and_odd_name_survives_a_dump() {
    let desk = Desk::new();
    let script = r#"
        CREATE TABLE "a""; DROP TABLE b; --" (
          "select" INTEGER PRIMARY KEY, i1 TINYINT, r REAL, d DOUBLE, n DECIMAL(38,3), "two
        lines" VARCHAR(9) DEFAULT 'it''s', b BYTEA, tz TIMESTAMPTZ, iv INTERVAL, u UUID, j JSON,
          l TEXT[], s STRUCT("odd ""one" INTEGER, "from" DATE[]), m MAP(TEXT, DOUBLE), v FLOAT[2]
        ) WITH (on_conflict = 'error');
        INSERT INTO "a""; DROP TABLE b; --" VALUES
          (-2147483648, -128, 'NaN', '-0', -12345678901234567890123456789012345.678, E'\r\n\\'');',
           X'00ff', '0001-01-01 00:00:00.000001+00', '-1 year 2 days', gen_random_uuid(), '"\u0000"',
           ARRAY['', NULL, 'NULL', '{"}'], ROW(1, ARRAY[DATE '2020-01-01']),
           MAP(ARRAY['k=,'], ARRAY[1e-300]), ARRAY[0.1, 2]);
        INSERT INTO "a""; DROP TABLE b; --" ("select") VALUES (0);
        CREATE TABLE old (a INTEGER CHECK (a > 0)); INSERT INTO old VALUES (1), (1);
        CREATE VIEW "the view" AS SELECT a FROM old;
        ALTER TABLE old RENAME COLUMN a TO "new a"; ALTER TABLE old RENAME TO "new";
        CREATE SEQUENCE falling INCREMENT -2; SELECT nextval('falling');"#;
    let rows = r#"SELECT * FROM "a""; DROP TABLE b; --" ORDER BY 1; SELECT * FROM "the view";
        SELECT nextval('falling')"#;
    let [first, second] = load_twice(&desk, script).map(|db| desk.csv(db, rows));
    assert_eq!(first, second);
    assert!(second.ends_with("\n1\n1\n-3\n"), "{second}");
}

#[test]
fn a_dump_loses_no_row_in_silence() {
    let desk = Desk::new();
    let start = "PRAGMA foreign_keys=OFF; BEGIN TRANSACTION; CREATE TABLE p(k PRIMARY KEY); INSERT INTO p VALUES(1);";
    assert_refused(
        &desk,
        ":memory:",
        &format!("{start} INSERT INTO p VALUES('1'); COMMIT;"),
        &["duplicate"],
    );
    let cut_short = desk.run(&["--bail"], start);
    assert_eq!(cut_short.status, 1);
    assert_has(&cut_short.err, &["ended inside a transaction"]);
}

#[test]
fn like_from_sqlite_ignores_case() {
    let script = "PRAGMA foreign_keys=OFF; BEGIN TRANSACTION;
        CREATE VIEW v AS SELECT 'Ab' LIKE 'a%' AS m; COMMIT; SELECT m FROM v;";
    assert_eq!(Desk::new().csv(":memory:", script), "true\n");
}

/// `lost` and `on_lost` can never be created. `early` can, once the table that it reads has come.
const DUMP_WITH_BAD_VIEWS: &str = "PRAGMA foreign_keys=OFF; BEGIN TRANSACTION;
    CREATE VIEW on_lost AS SELECT * FROM lost;
    CREATE VIEW lost AS SELECT * FROM nowhere;
    CREATE VIEW early AS SELECT id FROM event;
    CREATE TABLE event (id INTEGER PRIMARY KEY); INSERT INTO event VALUES(1);
    COMMIT;";

#[test]
fn a_view_that_fails_costs_only_itself_and_those_that_need_it() {
    let desk = Desk::new();
    let ran = desk.run(&["db"], DUMP_WITH_BAD_VIEWS);
    assert_eq!(ran.status, 1);
    assert_has(&ran.err, &["view \"lost\": table \"nowhere\"", "and so without view \"on_lost\""]);
    assert_eq!(desk.csv("db", "SELECT id FROM early; SHOW TABLES"), "1\nearly\nevent\n");

    // The first view fails at once, which is an error. The second waits for it in vain.
    let dump = "PRAGMA foreign_keys=OFF; BEGIN TRANSACTION;
        CREATE TABLE event (at TEXT); INSERT INTO event VALUES('2024-01-01');
        CREATE VIEW odd AS SELECT function_of_the_app(at) FROM event;
        CREATE VIEW on_odd AS SELECT * FROM odd; COMMIT;";
    assert_refused(&desk, "other", dump, &["function_of_the_app", "without view \"on_odd\""]);
    assert_eq!(desk.csv("other", "SELECT count(*) FROM event"), "1\n");
}

#[test]
fn with_bail_and_in_the_library_a_view_that_fails_stores_nothing() {
    let desk = Desk::new();
    let ran = desk.run(&["db", "--bail"], DUMP_WITH_BAD_VIEWS);
    assert_eq!(ran.status, 1);
    assert_has(&ran.err, &["nothing was committed", "\"lost\" not found"]);
    assert_eq!(desk.csv("db", ".tables"), "");

    let conn = Database::builder().set("dump_mode", "lenient").open(":memory:").unwrap().connect();
    let error = conn.execute_batch(DUMP_WITH_BAD_VIEWS).unwrap_err();
    assert_has(&error.to_string(), &["nothing was committed"]);
    assert_eq!(conn.query("SHOW TABLES", &[]).unwrap().count(), 0);
}

const POSTGRES_START: &str = "SET statement_timeout = 0; SET lock_timeout = 0;\n";

#[test]
fn tables_from_a_dump_refuse_a_duplicate_key_and_later_ones_do_not() {
    let table = "CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1);";
    let later = "CREATE TABLE own (id INTEGER PRIMARY KEY); INSERT INTO own VALUES (1), (1);";
    for dump in [
        format!("PRAGMA foreign_keys=OFF; BEGIN TRANSACTION; {table} COMMIT; {later}"),
        format!("{POSTGRES_START}{table}\n-- PostgreSQL database dump complete\n{later}"),
    ] {
        let desk = Desk::new();
        desk.csv("db", &dump);
        assert_refused(&desk, "db", "INSERT INTO t VALUES (1)", &["duplicate"]);
        desk.csv("db", "INSERT INTO own VALUES (1)");
    }
}

#[test]
fn inserts_of_pg_dump_give_a_table_all_of_its_rows_or_none() {
    let dump = format!(
        "{POSTGRES_START}CREATE TABLE a (n integer); CREATE TABLE b (n integer);
        INSERT INTO public.a VALUES (1); INSERT INTO public.a VALUES ('x'); INSERT INTO public.a VALUES (3);
        INSERT INTO public.b VALUES (1);"
    );
    let (desk, counts) = (Desk::new(), "SELECT count(*) FROM a; SELECT count(*) FROM b");
    assert_refused(&desk, "db", &dump, &["the rows of \"a\" (line 3)"]);
    assert_eq!(desk.csv("db", counts), "0\n1\n");
    assert_eq!(desk.run(&["bailed", "--bail"], &dump).status, 1);
    assert_eq!(desk.csv("bailed", counts), "0\n0\n");
    let cut_short = format!("-- PostgreSQL database dump\n{}", dump.replace("'x'", "2"));
    assert_refused(&desk, "cut", &cut_short, &["cut short"]);
    assert_eq!(desk.csv("cut", counts), "3\n0\n");

    let conn = Database::open(":memory:").unwrap().connect();
    conn.execute_batch(&dump).unwrap_err();
    assert_eq!(conn.query("TABLE a", &[]).unwrap().count(), 0);
}

#[test]
fn a_bad_row_costs_only_the_table_of_its_own_schema() {
    let mut dump = POSTGRES_START.to_owned();
    for schema in ["a", "b", "c"] {
        dump += &format!("CREATE SCHEMA {schema}; CREATE TABLE {schema}.t (n integer);");
    }
    dump += "INSERT INTO a.t VALUES (1); INSERT INTO b.t VALUES ('x'); INSERT INTO c.t VALUES (3);";
    let desk = Desk::new();
    assert_refused(&desk, "db", &dump, &["the rows of \"b.t\""]);
    assert_eq!(desk.csv("db", "TABLE a.t; TABLE b.t; TABLE c.t"), "1\n3\n");
}

#[test]
fn a_dump_of_postgres_lists_first_causes_and_keeps_late_defaults() {
    let dump = format!(
        "{POSTGRES_START}CREATE SEQUENCE public.ids;
        CREATE FUNCTION public.stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN END $$;
        CREATE TABLE public.t (id integer DEFAULT nextval(('ids'::text)::regclass),
          day date DEFAULT ('now'::text)::date) WITH (fillfactor='70');
        CREATE TABLE public.part (n integer) INHERITS (public.t);
        CREATE VIEW public.v AS SELECT * FROM public.part;
        COPY public.part (n) FROM stdin;\n1\n\\.
        ALTER TABLE ONLY public.part ADD CONSTRAINT part_pkey PRIMARY KEY (n);
        CREATE TRIGGER g BEFORE UPDATE ON public.t FOR EACH ROW EXECUTE FUNCTION public.stamp();"
    );
    let desk = Desk::new();
    let ran = desk.run(&["db"], dump);
    assert_has(&ran.err, &["plpgsql", "without trigger \"g\"", "INHERITS", "without view \"v\"\n"]);
    assert_eq!((ran.status, ran.err.lines().count()), (1, 5), "{}", ran.err);
    let insert = "INSERT INTO t DEFAULT VALUES RETURNING id, day = current_date";
    assert_eq!(desk.csv("db", insert), "1,true\n");
}

#[test]
fn a_function_that_was_left_out_costs_a_table_only_its_rules_and_is_not_silts_own() {
    let dump = format!(
        "{POSTGRES_START}CREATE AGGREGATE public.group_concat(text) (SFUNC = f, STYPE = text);
        CREATE FUNCTION public.md5(text) RETURNS text LANGUAGE plpgsql AS $$ BEGIN END $$;
        COMMENT ON FUNCTION public.md5(text) IS 'gone';
        CREATE TABLE public.t (id integer DEFAULT nextval(('ids'::text)::regclass),
          a text DEFAULT public.md5('x'), u uuid DEFAULT public.uuid_generate_v4(),
          CONSTRAINT c CHECK (public.md5(a) <> ''));
        CREATE SEQUENCE public.ids START WITH 10 INCREMENT BY 5 NO MINVALUE;
        CREATE VIEW public.v AS SELECT public.group_concat(a) FROM public.t;"
    );
    let desk = Desk::new();
    let ran = desk.run(&["db"], dump);
    let rules = "without a default for a of table \"t\", a check of table \"t\"\n";
    assert_has(&ran.err, &["without view \"v\"\n", rules]);
    assert_eq!((ran.status, ran.err.lines().count()), (1, 5), "{}", ran.err);
    let insert = "INSERT INTO t DEFAULT VALUES RETURNING id, a, u IS NULL;".repeat(2);
    assert_eq!(desk.csv("db", &insert), "10,,false\n15,,false\n");
}

#[test]
fn a_dump_keeps_stored_settings_and_the_rows_of_append_only_views() {
    let desk = Desk::new();
    let script = "CREATE TABLE view_rows (id INTEGER PRIMARY KEY, at TIMESTAMP, n NUMERIC);
        CREATE MATERIALIZED VIEW log WITH (append_only = true, event_time = 'at', retention = '7 days')
          AS SELECT at, n FROM view_rows;
        INSERT INTO view_rows VALUES (1, '2024-03-04', 1.5); UPDATE view_rows SET n = 2;
        CREATE MATERIALIZED VIEW late WITH (append_only = true) AS SELECT n FROM view_rows WHERE n > 5;
        CREATE VIEW total AS SELECT sum(n) FROM log;
        ALTER DATABASE SET on_conflict = 'error'; ALTER DATABASE SET history = '1 hour';";
    for db in load_twice(&desk, script) {
        let reads = "TABLE total; TABLE late; SHOW on_conflict;
            INSERT INTO view_rows VALUES (2, '2024-03-05', 7); TABLE total; TABLE late";
        assert_eq!(desk.csv(db, reads), "3.5\nerror\n10.5\n7\n");
        let given = "ALTER MATERIALIZED VIEW log SET (initial_rows = 'view_rows')";
        assert_refused(&desk, db, given, &["this transaction created it"]);
    }
    assert!(!desk.csv("first", ".dump view_rows").contains("ALTER DATABASE"));
}
