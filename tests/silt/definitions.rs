//! Enums, domains, generated columns and computed indexes beyond one connection's present: in
//! dumps, in followers and in the past.

use siltdb::blocking::Database;

use crate::library::Sql;
use crate::program::{Desk, assert_has};

const SCHEMA: &str = r#"
    CREATE SCHEMA "the app"; SET search_path = "the app", public;
    CREATE TYPE "State" AS ENUM ('new', 'it''s open', 'done');
    CREATE DOMAIN public.code AS VARCHAR(4) DEFAULT 'none' NOT NULL CHECK (VALUE <> '');
    CREATE DOMAIN late AS "State" CHECK (VALUE > 'new'::"State");
    CREATE TABLE public.ticket (
      id INTEGER PRIMARY KEY, state "State" DEFAULT 'new', twice INTEGER AS (id * 2), code code,
      owner TEXT COLLATE NOCASE UNIQUE, past late, seen "State"[], host INET, words TSVECTOR,
      parent INTEGER DEFAULT 1 REFERENCES public.ticket MATCH FULL ON DELETE SET DEFAULT DEFERRABLE
    ) WITH (on_conflict = 'error');
    CREATE UNIQUE INDEX one_open ON ticket (upper(code)) INCLUDE (id) WHERE state < 'done'::"State";
    CREATE VIEW public.unfinished AS SELECT id, state FROM ticket WHERE state <> 'done'::"State";
    RESET search_path;
    INSERT INTO ticket VALUES
      (1, 'done', DEFAULT, 'a', 'Ann', 'done', '{done,new}', '10.0.0.1/8', 'b:2 a', NULL),
      (2, 'it''s open', DEFAULT, 'a', 'Bob', NULL, NULL, '::1', NULL, 1),
      (3, DEFAULT, DEFAULT, DEFAULT, NULL, NULL, NULL, NULL, NULL, 2);
    ALTER TABLE ticket ADD CONSTRAINT high CHECK (id > 1) NOT VALID;
    ALTER DOMAIN code ADD CONSTRAINT no_none CHECK (VALUE <> 'none') NOT VALID;
    ALTER TABLE ticket RENAME code TO label;
    ALTER TYPE "the app"."State" RENAME TO stage;"#;

#[test]
fn a_dump_has_the_rows_and_the_rules() {
    let desk = Desk::new();
    desk.csv("first", SCHEMA);
    let dump = desk.csv("first", ".dump");
    desk.csv("second", &dump);
    assert_eq!(desk.csv("second", ".dump"), dump);
    let read = "SELECT * FROM ticket ORDER BY state; SELECT id FROM unfinished ORDER BY state";
    let [first, second] = ["first", "second"].map(|db| desk.csv(db, read));
    assert_eq!(first, second);
    assert!(second.starts_with("3,new,6,none,") && second.ends_with("\n3\n2\n"), "{second}");
    for (columns, values, broken) in [
        ("label", "'A'", "one_open"),
        ("label, owner", "'z', 'ANN'", "ticket_owner_key"),
        ("label, past", "'z', 'new'", "late_check"),
        ("label", "DEFAULT", "no_none"),
    ] {
        let insert = format!("INSERT INTO ticket (id, {columns}) VALUES (9, {values})");
        assert_has(&desk.run(&["second"], insert).err, &[broken]);
    }
}

#[test]
fn a_follower_and_the_past_see_the_definitions_of_their_version() {
    let folder = tempfile::tempdir().unwrap();
    let writer = Database::open(folder.path()).unwrap().connect();
    writer.execute_batch(SCHEMA).unwrap();
    let follower = Database::builder().set("access", "read_only").open(folder.path()).unwrap();
    let follower = follower.connect();
    let open = "SELECT id, state FROM ticket WHERE upper(label) = 'A' AND state < 'done'";
    assert_eq!(follower.text(open), "2,it's open");

    writer
        .execute_batch(
            r#"CREATE SNAPSHOT before;
            ALTER TYPE "the app".stage ADD VALUE 'draft' BEFORE 'new';
            ALTER TYPE "the app".stage RENAME VALUE 'done' TO 'closed';
            UPDATE ticket SET state = 'closed' WHERE id = 2;
            INSERT INTO ticket (id, state, label) VALUES (4, 'draft', 'a');"#,
        )
        .unwrap();
    assert_eq!(follower.text(&open.replace("done", "closed")), "4,draft");
    assert_eq!(
        follower.text("SELECT max(twice), min(state) FROM unfinished NATURAL JOIN ticket"),
        "8,draft"
    );
    let then = "ticket AT (SNAPSHOT => 'before')";
    assert_eq!(follower.text(&open.replace("ticket", then)), "2,it's open");
    assert_eq!(follower.text(&format!("SELECT max(state) FROM {then}")), "done");
}
