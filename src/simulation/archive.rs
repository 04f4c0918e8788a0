//! A table with all that is derived from its commits: a change feed, an append-only view, a live
//! view, a full-text index, the indexes of two constraints, and at times a snapshot.
//!
//! The model is the feed alone. Whatever else the database shows must follow from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::Handle;
use crate::error::Result;
use crate::value::Value;

const KEYS: i64 = 16;
const WORDS: [&str; 4] = ["silt", "clay", "sand", "loam"];
const CREATE_INDEX: &str = "CREATE INDEX words ON doc USING fts (body)";

/// Each is one commit, so the feed starts after as many versions.
const SETUP: [&str; 7] = [
    "ALTER DATABASE SET history = '7 days'",
    "CREATE TABLE shelf (id BIGINT PRIMARY KEY)",
    "INSERT INTO shelf VALUES (0), (1), (2)",
    "CREATE TABLE doc (id BIGINT PRIMARY KEY, tag BIGINT UNIQUE,
         shelf BIGINT REFERENCES shelf ON DELETE CASCADE, body TEXT)",
    CREATE_INDEX,
    "CREATE MATERIALIZED VIEW seen WITH (append_only = true)
         AS SELECT tag, id FROM doc WHERE shelf > 0",
    "CREATE MATERIALIZED VIEW shelved WITH (live = true) AS SELECT s.id, count(d.id), min(d.tag)
         FROM shelf s LEFT JOIN doc d ON d.shelf = s.id GROUP BY s.id",
];

/// What each commit wrote, oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Archive(Vec<Arc<Writes>>);

/// By key. `None` is a delete.
type Writes = BTreeMap<i64, Option<Doc>>;

#[derive(Clone, Debug, PartialEq)]
struct Doc {
    tag: i64,
    shelf: i64,
    body: String,
}

impl Doc {
    fn of(values: &[Value]) -> Option<Self> {
        match values {
            [Value::Null, Value::Null, Value::Null] => None,
            [Value::Integer(tag), Value::Integer(shelf), Value::Text(body)] => {
                Some(Self { tag: *tag, shelf: *shelf, body: body.clone() })
            }
            _ => panic!("no commit wrote {values:?}"),
        }
    }
}

fn integer(value: &Value) -> i64 {
    let Value::Integer(number) = value else { panic!("{value:?} is no integer") };
    *number
}

fn docs_in(handle: &mut Handle, source: &str) -> Result<BTreeMap<i64, Doc>> {
    let rows = handle.run(&format!("SELECT * FROM {source} WHERE id >= 0"))?;
    let docs: BTreeMap<_, _> =
        rows.iter().map(|row| (integer(&row[0]), Doc::of(&row[1..]).unwrap())).collect();
    assert_eq!(docs.len(), rows.len(), "a key of {source} came twice");
    Ok(docs)
}

/// Says whether the snapshot exists. If so, it must hold what the feed gives up to its version.
pub fn check_snapshot(handle: &mut Handle) -> Result<bool> {
    let snapshots = handle.run("SELECT version FROM silt.snapshots")?;
    let Some(row) = snapshots.first() else { return Ok(false) };
    let then = Archive::read_feed(handle, integer(&row[0]))?;
    assert_eq!(docs_in(handle, "doc AT (SNAPSHOT => 'kept')")?, then.docs(), "the snapshot");
    Ok(true)
}

impl Archive {
    pub const TABLE: &str = "doc";

    pub fn create(handle: &mut Handle) -> Result<Self> {
        SETUP.iter().try_for_each(|sql| handle.run(sql).map(drop))?;
        Ok(Self::default())
    }

    /// The feed that `handle` shows, with which the table, its indexes and the view must agree.
    pub fn read(handle: &mut Handle) -> Result<Self> {
        let archive = Self::read_feed(handle, i64::MAX)?;
        let docs = archive.docs();
        assert_eq!(docs_in(handle, "doc")?, docs, "the table is not what its feed gives");

        let pairs = |rows: Vec<Vec<Value>>| {
            let mut pairs: Vec<_> =
                rows.iter().map(|row| (integer(&row[0]), integer(&row[1]))).collect();
            pairs.sort();
            pairs
        };
        let upserts = archive.0.iter().flat_map(|writes| writes.iter());
        let upserts = upserts.filter_map(|(id, doc)| Some((*id, doc.as_ref()?)));
        let mut seen: Vec<_> =
            upserts.filter(|(_, doc)| doc.shelf > 0).map(|(id, doc)| (doc.tag, id)).collect();
        seen.sort();
        assert_eq!(pairs(handle.run("SELECT * FROM seen")?), seen, "the view");

        let summary = |shelf| {
            let tags = || docs.values().filter(|doc| doc.shelf == shelf).map(|doc| doc.tag);
            let least = tags().min().map_or(Value::Null, Value::Integer);
            vec![Value::Integer(shelf), Value::Integer(tags().count() as i64), least]
        };
        let shelved = handle.run("SELECT * FROM shelved ORDER BY id")?;
        assert_eq!(shelved, [0, 1, 2].map(summary), "the live view");

        let word = WORDS[archive.0.len() % WORDS.len()];
        let matching = docs.iter().filter(|(_, doc)| doc.body.contains(word));
        let matching: Vec<_> = matching.map(|(id, doc)| (*id, doc.tag)).collect();
        let found =
            handle.run(&format!("SELECT id, tag FROM doc WHERE matches(body, '{word}')"))?;
        assert_eq!(pairs(found), matching, "the search for {word}");

        if let Some((id, doc)) = docs.first_key_value() {
            let found = handle.run(&format!("SELECT id FROM doc WHERE tag = {}", doc.tag))?;
            assert_eq!(found, [[Value::Integer(*id)]], "through the unique index");
        }
        Ok(archive)
    }

    fn read_feed(handle: &mut Handle, through: i64) -> Result<Self> {
        let columns = "_version, _op, id, tag, shelf, body";
        let rows = handle.run(&format!("SELECT {columns} FROM changes('doc', {})", SETUP.len()))?;
        let mut commits = BTreeMap::<i64, Writes>::new();
        for row in rows.iter().filter(|row| integer(&row[0]) <= through) {
            let doc = Doc::of(&row[3..]);
            assert_eq!(row[1].to_string(), if doc.is_some() { "upsert" } else { "delete" });
            let earlier =
                commits.entry(integer(&row[0])).or_default().insert(integer(&row[2]), doc);
            assert_eq!(earlier, None, "the feed has {row:?} twice");
        }
        Ok(Self(commits.into_values().map(Arc::new).collect()))
    }

    fn docs(&self) -> BTreeMap<i64, Doc> {
        let last: BTreeMap<_, _> = self.0.iter().flat_map(|writes| writes.iter()).collect();
        last.into_iter().filter_map(|(id, doc)| Some((*id, doc.clone()?))).collect()
    }

    /// The statements of a random commit, which the model then reflects.
    pub fn next_commit(&mut self, rng: &mut Rng) -> Vec<String> {
        let (docs, mut writes, id) = (self.docs(), Writes::new(), rng.i64(0..KEYS));
        let statements = match (rng.u8(..12), rng.choice(docs.keys().copied())) {
            // In a transaction, which leaves the index with no parts.
            (0, _) => vec!["DROP INDEX words".into(), CREATE_INDEX.into()],
            (1, _) => {
                let shelf = rng.i64(0..3);
                let emptied = docs.iter().filter(|(_, doc)| doc.shelf == shelf);
                writes.extend(emptied.map(|(id, _)| (*id, None)));
                vec![
                    format!("DELETE FROM shelf WHERE id = {shelf}"),
                    format!("INSERT INTO shelf VALUES ({shelf})"),
                ]
            }
            (2 | 3, Some(live)) => {
                let upsert = upsert(&mut writes, id..id + 2, rng);
                writes.insert(live, None);
                vec![upsert, format!("DELETE FROM doc WHERE id = {live}")]
            }
            (4, Some(live)) => {
                let tag = rng.i64(0..);
                writes.insert(live, Some(Doc { tag, ..docs[&live].clone() }));
                vec![format!("UPDATE doc SET tag = {tag} WHERE id = {live}")]
            }
            // More than a memtable holds, so a bulk write.
            (5, _) => vec![upsert(&mut writes, id..id + 24, rng)],
            // Only the second write of a key counts.
            (6, _) => (0..2).map(|_| upsert(&mut writes, id..id + 1, rng)).collect(),
            _ => vec![upsert(&mut writes, id..id + 2, rng)],
        };
        if !writes.is_empty() {
            self.0.push(Arc::new(writes));
        }
        statements
    }
}

fn upsert(writes: &mut Writes, ids: std::ops::Range<i64>, rng: &mut Rng) -> String {
    let tuple = |id: i64| {
        let words = [0; 2].map(|_| WORDS[rng.usize(..WORDS.len())]);
        let (tag, shelf) = (rng.i64(0..), rng.i64(0..3));
        let body = format!("{} {}", words.join(" "), "x".repeat(30));
        let tuple = format!("({id}, {tag}, {shelf}, '{body}')");
        writes.insert(id, Some(Doc { tag, shelf, body }));
        tuple
    };
    format!("INSERT INTO doc VALUES {}", ids.map(tuple).collect::<Vec<_>>().join(", "))
}
