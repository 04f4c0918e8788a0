//! Random commits, and a model of what the database holds after them.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::Handle;
use super::archive::Archive;
use crate::error::Result;
use crate::table::BLOB_BYTES;
use crate::value::Value;

const NAMES: [&str; 3] = ["a", "b", "c"];
const KEYS: i64 = 24;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    tables: BTreeMap<String, Arc<Table>>,
    archive: Option<Archive>,
}

/// `(id, n, pad)`, and for a while `extra`.
#[derive(Clone, Debug, Default, PartialEq)]
struct Table {
    rows: BTreeMap<i64, Row>,
    has_extra: bool,
    /// The name of the index on `n`.
    index: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
struct Row {
    n: i64,
    /// The length of `pad`.
    pad: usize,
    extra: Option<i64>,
}

impl Row {
    fn of(values: &[Value]) -> (i64, Self) {
        let [Value::Integer(id), Value::Integer(n), Value::Text(pad), extra @ ..] = values else {
            panic!("no commit wrote {values:?}");
        };
        assert!(*pad == "x".repeat(pad.len()));
        let extra = if let [Value::Integer(extra)] = extra { Some(*extra) } else { None };
        (*id, Self { n: *n, pad: pad.len(), extra })
    }
}

impl Model {
    /// Gives a new database an [`Archive`], to which most commits then go.
    pub fn with_archive(handle: &mut Handle) -> Result<Self> {
        Ok(Self { archive: Some(Archive::create(handle)?), ..Self::default() })
    }

    pub fn has_archive(&self) -> bool {
        self.archive.is_some()
    }

    /// What `handle` shows: by key and through each index, or with `scan`, by full scans.
    pub fn read(handle: &mut Handle, scan: bool) -> Result<Self> {
        let mut model = Self::default();
        // In a transaction, this is its catalog for as long as the handle has no other statement.
        let catalog = handle.shard().last_catalog();
        if catalog.tables().any(|table| table.name == Archive::TABLE) {
            model.archive = Some(Archive::read(handle)?);
        }
        for table in catalog.tables().filter(|table| NAMES.contains(&table.name.as_str())) {
            let (name, has_extra) = (table.name.clone(), table.columns().len() == 4);
            let index = table.indexes.first().map(|index| index.name.clone());
            let filter = if scan { "" } else { "WHERE id >= 0" };
            let found = handle.run(&format!("SELECT * FROM {name} {filter}"))?;
            let rows: BTreeMap<_, _> = found.iter().map(|row| Row::of(row)).collect();
            assert_eq!(rows.len(), found.len(), "a key of {name} came twice");
            if let Some((id, row)) = rows.first_key_value().filter(|_| index.is_some()) {
                let by_index = handle.run(&format!("SELECT id FROM {name} WHERE n = {}", row.n))?;
                assert_eq!(by_index, [[Value::Integer(*id)]], "through the index of {name}");
            }
            model.tables.insert(name, Arc::new(Table { rows, has_extra, index }));
        }
        Ok(model)
    }

    /// The statements of a random commit, which the model then reflects.
    pub fn next_commit(&mut self, rng: &mut Rng, blobs: bool) -> Vec<String> {
        if let Some(archive) = &mut self.archive
            && rng.u8(..4) > 0
        {
            return archive.next_commit(rng);
        }
        let count = [1, 1, 2, 3][rng.usize(..4)];
        (0..count).map(|_| self.next_statement(rng, blobs)).collect()
    }

    fn next_statement(&mut self, rng: &mut Rng, blobs: bool) -> String {
        let name = NAMES[rng.usize(..NAMES.len())];
        let free = NAMES.into_iter().find(|name| !self.tables.contains_key(*name));
        let Some(shared) = self.tables.get_mut(name) else {
            self.tables.insert(name.into(), Arc::default());
            return format!("CREATE TABLE {name} (id BIGINT PRIMARY KEY, n BIGINT, pad TEXT)");
        };
        let (table, id, n) = (Arc::make_mut(shared), rng.i64(0..KEYS), rng.i64(0..));
        match (rng.u8(..32), free) {
            (0, _) => {
                self.tables.remove(name);
                format!("DROP TABLE {name}")
            }
            (1 | 2, Some(free)) => {
                let table = self.tables.remove(name);
                self.tables.extend(table.map(|table| (free.into(), table)));
                format!("ALTER TABLE {name} RENAME TO {free}")
            }
            (3, _) => {
                table.rows.clear();
                format!("TRUNCATE {name}")
            }
            (4 | 5, _) => {
                table.has_extra ^= true;
                table.rows.values_mut().for_each(|row| row.extra = table.has_extra.then_some(7));
                match table.has_extra {
                    true => format!("ALTER TABLE {name} ADD COLUMN extra BIGINT DEFAULT 7"),
                    false => format!("ALTER TABLE {name} DROP COLUMN extra"),
                }
            }
            (6 | 7, _) => match table.index.take() {
                Some(index) => format!("DROP INDEX {index}"),
                None => {
                    format!("CREATE INDEX {} ON {name} (n)", table.index.insert(format!("i{n}")))
                }
            },
            (8..=11, _) => {
                table.rows.retain(|key, _| !(id..id + 3).contains(key));
                format!("DELETE FROM {name} WHERE id BETWEEN {id} AND {}", id + 2)
            }
            (12..=14, _) => {
                table.rows.entry(id).and_modify(|row| row.n = n);
                format!("UPDATE {name} SET n = {n} WHERE id = {id}")
            }
            // More than a memtable holds, so a bulk write.
            (15 | 16, _) => table.upsert(name, id..id + 16, 40, rng),
            (17, _) if blobs => table.upsert(name, id..id + 1, BLOB_BYTES + 1, rng),
            _ => table.upsert(name, id..id + rng.i64(1..3), rng.usize(..100), rng),
        }
    }
}

impl Table {
    fn upsert(
        &mut self,
        name: &str,
        ids: std::ops::Range<i64>,
        pad: usize,
        rng: &mut Rng,
    ) -> String {
        let mut tuple = |id| {
            let (n, extra) = (rng.i64(0..), self.has_extra.then_some(id));
            self.rows.insert(id, Row { n, pad, extra });
            let extra = extra.map_or(String::new(), |extra| format!(", {extra}"));
            format!("({id}, {n}, '{}'{extra})", "x".repeat(pad))
        };
        let tuples: Vec<_> = ids.map(&mut tuple).collect();
        format!("INSERT INTO {name} VALUES {}", tuples.join(", "))
    }
}
