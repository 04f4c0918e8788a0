//! Live views, where a script cannot show them: under several writers, in bulk, and from outside.

mod model;
mod queries;

use std::time::Duration;

use siltdb::blocking::{Connection, Database};
use siltdb::{ErrorKind, Operation};

use crate::library::{Sql, database};
use crate::program::{Desk, assert_has};

const SHOP: &str = "
    CREATE TABLE shop (id INTEGER PRIMARY KEY, region TEXT);
    CREATE TABLE sale (id BIGINT PRIMARY KEY, shop INTEGER, cents BIGINT);
    INSERT INTO shop VALUES (1, 'north'), (2, 'south');
    CREATE MATERIALIZED VIEW total WITH (live = true) AS
        SELECT region, count(*) AS sales, sum(cents) AS cents
        FROM sale JOIN shop ON shop.id = sale.shop GROUP BY region";
const TOTALS: &str = "SELECT * FROM total ORDER BY region";

#[test]
fn threads_that_write_to_one_group_do_not_conflict() {
    let database = database(SHOP);
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let connection = database.connect();
            scope.spawn(move || {
                for id in thread * 100..thread * 100 + 40 {
                    connection.run(&format!("BEGIN; INSERT INTO sale VALUES ({id}, 1, 2); COMMIT"));
                }
            });
        }
    });
    assert_eq!(database.connect().text(TOTALS), "north,320,640");
}

#[test]
fn the_two_sides_of_a_join_do_not_miss_each_other() {
    let database = database(SHOP);
    let (seller, mover) = (database.connect(), database.connect());
    seller.run("BEGIN; INSERT INTO sale VALUES (1, 1, 5)");
    mover.run("UPDATE shop SET region = 'west' WHERE id = 1");
    seller.run("COMMIT");
    assert_eq!(seller.text(TOTALS), "west,1,5");
}

#[test]
fn a_read_of_the_view_is_validated_though_nobody_wrote_the_row() {
    let database = database(SHOP);
    let (seller, mover) = (database.connect(), database.connect());
    seller.run("BEGIN; INSERT INTO sale VALUES (1, 1, 5)");
    assert_eq!(seller.text("SELECT cents FROM total WHERE region = 'north'"), "5");
    mover.run("UPDATE shop SET region = 'west' WHERE id = 1");
    seller.fails("COMMIT", ErrorKind::Conflict);

    seller.run("BEGIN; INSERT INTO sale VALUES (1, 1, 5)");
    assert_eq!(seller.text("SELECT cents FROM total WHERE region = 'west'"), "5");
    mover.run("INSERT INTO sale VALUES (2, 2, 7)");
    seller.run("COMMIT");
    assert_eq!(seller.text(TOTALS), "south,1,7 west,1,5");
}

#[test]
fn writers_go_on_while_a_view_is_created() {
    let database = database(SHOP);
    let (creator, early, late) = (database.connect(), database.connect(), database.connect());
    early.run("INSERT INTO sale VALUES (1, 1, 5), (2, 1, 9)");
    late.run("BEGIN; INSERT INTO sale VALUES (4, 2, 1)");
    creator.run(
        "BEGIN; CREATE MATERIALIZED VIEW peak WITH (live = true) AS
             SELECT region, max(cents) FROM sale JOIN shop ON shop.id = shop GROUP BY 1",
    );
    early.run("DELETE FROM sale WHERE id = 2; FLUSH; INSERT INTO sale VALUES (3, 1, 6)");
    creator.run("COMMIT");
    late.run("COMMIT");
    assert_eq!(early.text("SELECT * FROM peak ORDER BY 1"), "north,6 south,1");
}

fn assert_equal(connection: &Connection, view: &str, query: &str, after: &str) {
    let stored = format!("SELECT * FROM {view}");
    let odd = format!("({stored} EXCEPT ALL ({query})) UNION ALL (({query}) EXCEPT ALL {stored})");
    assert_eq!(connection.text(&format!("{odd} LIMIT 3")), "", "{query}, after {after}");
}

#[test]
fn bulk_changes_are_followed() {
    let queries = [
        "SELECT region, sum(cents), avg(cents) FROM sale JOIN shop ON shop.id = shop GROUP BY 1",
        "SELECT shop, min(cents), count(DISTINCT cents), sum(cents::DOUBLE) FROM sale GROUP BY 1",
        "SELECT s.id, count(cents) FROM shop s LEFT JOIN sale ON shop = s.id GROUP BY 1",
        "SELECT shop, cents % 3 FROM sale WHERE id % 5 = 0 UNION ALL SELECT id, 0 FROM shop",
        "SELECT count(*) FROM sale a JOIN sale b ON b.id = a.cents",
    ];
    let rows = |range: &str| {
        format!(
            "INSERT INTO sale SELECT i, i % 3, i * 7 % 1001 FROM generate_series({range}) s (i)"
        )
    };
    let database = Database::builder().set("memtable_size", "256KB").open(":memory:").unwrap();
    let connection = database.connect();
    connection.run(&format!("{SHOP}; {}", rows("1, 50000")));
    for (n, query) in queries.iter().enumerate() {
        connection.run(&format!("CREATE MATERIALIZED VIEW v{n} WITH (live = true) AS {query}"));
    }
    for change in [
        &rows("49800, 51000"),
        "UPDATE sale SET cents = cents + 1, shop = 2 WHERE id % 40 = 0",
        "UPDATE shop SET region = 'west' WHERE id = 2",
        "DELETE FROM sale WHERE id > 9000",
        "TRUNCATE sale",
    ] {
        connection.run(change);
        for (n, query) in queries.iter().enumerate() {
            assert_equal(&connection, &format!("v{n}"), query, change);
        }
    }
}

#[test]
fn a_follower_can_subscribe_to_a_total() {
    let folder = tempfile::tempdir().unwrap();
    let writer = Database::open(folder.path()).unwrap().connect();
    writer.run(SHOP);
    let follower = Database::builder().set("access", "read_only").open(folder.path()).unwrap();
    let version = writer.number("SELECT current_version()") as u64;
    let mut changes = follower.changes("total", version).unwrap();
    writer
        .run("INSERT INTO sale VALUES (1, 1, 5); INSERT INTO sale VALUES (2, 1, 6); TRUNCATE sale");
    let mut next = || {
        let change = changes.next_timeout(Duration::from_secs(60)).unwrap().unwrap();
        let values: Vec<_> = change.row().values().iter().map(ToString::to_string).collect();
        (change.operation(), values.join(","))
    };
    assert_eq!(next(), (Operation::Upsert, "north,1,5".into()));
    assert_eq!(next(), (Operation::Upsert, "north,2,11".into()));
    assert_eq!(next(), (Operation::Delete, "north,2,11".into()));
}

#[test]
fn a_dump_and_a_backup_keep_it_live() {
    let desk = Desk::new();
    desk.csv("db", &format!("{SHOP}; INSERT INTO sale VALUES (1, 1, 5)"));
    let dump = desk.run(&["db", "-c", ".dump"], "").out;
    assert_has(&dump, &["live = 'true'"]);
    assert_eq!(desk.run(&["loaded", "--bail"], dump).err, "");
    assert_eq!(desk.run(&["backup", "db", "copy"], "").status, 0);
    for copy in ["loaded", "copy"] {
        let totals = desk.csv(copy, &format!("INSERT INTO sale VALUES (2, 1, 6); {TOTALS}"));
        assert_has(&totals, &["north,2,11"]);
    }
}
