//! Where a setting's value comes from, and how long it lasts.

use siltdb::ErrorKind;
use siltdb::blocking::Database;

use crate::library::{Sql, database};

#[test]
fn settings_have_their_defaults_and_access_is_fixed_at_open() {
    let conn = database("").connect();
    let names = "access auto_compact busy_timeout dialect durability file_access history \
                 memtable_size on_conflict short_path statement_timeout workers";
    let values: Vec<_> = names.split(' ').map(|name| conn.text(&format!("SHOW {name}"))).collect();
    assert_eq!(
        values.join(" "),
        "auto true 5000ms silt durable true 0 64MB replace true none none"
    );
    conn.fails("SET access = 'read_only'", ErrorKind::InvalidValue);
}

#[test]
fn a_later_writer_starts_from_a_stored_default_and_may_override_it() {
    let folder = tempfile::tempdir().unwrap();
    Database::open(folder.path())
        .unwrap()
        .connect()
        .run("ALTER DATABASE SET durability = 'buffered'");
    let own = Database::builder().set("durability", "durable");
    for (builder, value) in [(Database::builder(), "buffered"), (own, "durable")] {
        assert_eq!(builder.open(folder.path()).unwrap().connect().text("SHOW durability"), value);
    }
}

#[test]
fn a_rollback_or_a_reset_leaves_the_builders_value() {
    let builder = Database::builder().set("on_conflict", "error").set("auto_compact", false);
    let conn = builder.open(":memory:").unwrap().connect();
    conn.run("BEGIN; ALTER DATABASE SET on_conflict = 'replace'; ROLLBACK");
    assert_eq!(conn.text("SHOW on_conflict"), "error");
    conn.run("SET auto_compact = true; RESET auto_compact");
    assert_eq!(conn.text("SHOW auto_compact"), "false");
}

#[test]
fn without_auto_compact_generations_pile_up_and_no_writer_waits() {
    let conn = database("CREATE TABLE t (id INTEGER); SET auto_compact = false").connect();
    conn.run("SET statement_timeout = '60s'");
    (0..30).for_each(|id| conn.run(&format!("INSERT INTO t VALUES ({id}); FLUSH")));
    assert_eq!(conn.number("SELECT count(*) FROM silt.layers WHERE kind = 'generation'"), 30);
}
