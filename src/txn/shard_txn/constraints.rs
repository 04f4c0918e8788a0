//! `UNIQUE` and foreign keys, checked against the tables as a statement leaves them.
//!
//! A check starts from the keys that were written and looks the rest up, so its cost follows the
//! write. Where that is a good part of the table, it reads columns, and looks up only the
//! [`repeats`](super::repeats) of a unique index and the distinct values of a foreign key.
//! The commit runs the same checks again on top of what others have committed meanwhile.

use super::ShardTxn;
use super::read_set::{Knowledge, ReadSet};
use super::repeats::{Entries, entries_of, values_at};
use super::uncommitted::Uncommitted;
use crate::catalog::key::{Key, KeyKind, KeyRange, MAX_KEY_BYTES, too_long};
use crate::catalog::{Catalog, ForeignKey, Index, KeySet, Table};
use crate::error::{Error, Result};
use crate::shard::{Interrupt, Snapshot};
use crate::table::{Layer, LayerStack, Location};
use crate::value::{Field, FieldId, Value};

/// Fewer rows than this are always checked one by one.
const MANY_ROWS: u64 = 1000;
/// Looking one row up costs about as much as reading the indexed columns of so many.
const ROWS_PER_LOOKUP: u64 = 32;
/// The most that a check of a foreign key remembers of the values that have passed.
const MAX_CHECKED_BYTES: usize = 8 << 20;

/// `(a, b) = (1, x)`, for messages.
pub(crate) fn describe<'a>(
    fields: impl IntoIterator<Item = &'a Field>,
    values: impl IntoIterator<Item = &'a Value>,
) -> String {
    let shorten = |field: &Field, value: &Value| {
        let mut value = value.clone();
        value.unpad(&field.ty);
        let text = value.to_string();
        text.char_indices().nth(80).map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
    };
    let (names, values): (Vec<_>, Vec<_>) = fields
        .into_iter()
        .zip(values)
        .map(|(f, value)| (f.name.as_str(), shorten(f, value)))
        .unzip();
    format!("({}) = ({})", names.join(", "), values.join(", "))
}

/// The error for a second row with `values` in the key or the unique index called `name`.
pub(crate) fn duplicate(table: &Table, name: &str, ids: &[FieldId], values: &[Value]) -> Error {
    let written = |mut field: Field| {
        if let Some(sql) =
            table.generated.get(&field.id).filter(|_| table.schema.is_hidden(field.id))
        {
            field.name.clone_from(sql);
        }
        field
    };
    match table.fields(ids) {
        Ok(fields) => Error::unique_violation(format!(
            "duplicate {} in \"{}\" violates unique constraint \"{name}\"",
            describe(&Vec::from_iter(fields.into_iter().map(written)), values),
            table.name
        ))
        .of_constraint(&table.name, name),
        Err(error) => error,
    }
}

pub(crate) fn too_long_in<'a>(
    table: &Table,
    fields: impl IntoIterator<Item = &'a Field>,
    values: impl IntoIterator<Item = &'a Value>,
) -> Error {
    too_long().context(format!("{} in \"{}\"", describe(fields, values), table.name))
}

/// The live rows of `table` that have `values` in `fields`, which are indexed or lead its key.
/// The values may be of other types that encode as the same keys. A null matches nothing.
/// The lookup is noted in `reads`.
fn find_by<'a>(
    stack: &'a LayerStack,
    (table, fields): (&Table, &[Field]),
    values: &[Value],
    reads: Option<&ReadSet>,
) -> Result<Vec<(Key, Location<'a>)>> {
    look_up(stack, (table, fields), values, (reads, Knowledge::Contents))
}

/// [`find_by`], for a caller that gains only `knowledge` of the rows that it finds.
fn look_up<'a>(
    stack: &'a LayerStack,
    (table, fields): (&Table, &[Field]),
    values: &[Value],
    (reads, knowledge): (Option<&ReadSet>, Knowledge),
) -> Result<Vec<(Key, Location<'a>)>> {
    if values.iter().any(Value::is_null) {
        return Ok(Vec::new());
    }
    let ids: Vec<_> = fields.iter().map(|field| field.id).collect();
    let (found, index, range) = if table.key_starts_with(&ids) {
        let range = KeyRange::prefix(KeyKind::Primary.encode(values));
        let range = KeyRange { point: ids.len() == table.schema.key.len(), ..range };
        (stack.find_range(&range, usize::MAX)?, None, range)
    } else {
        let range = KeyRange::point(KeyKind::Entry.encode(values));
        (stack.search(fields, &range, usize::MAX)?, Some(fields), range)
    };
    let found = found.unwrap_or_default();
    if let Some(reads) = reads {
        let knowledge = if found.is_empty() { Knowledge::Contents } else { knowledge };
        reads.note_as(knowledge, table.storage, index, &[range]);
    }
    Ok(found)
}

/// The live rows that `index` counts as equal to one with `values` in its `fields`.
pub(crate) fn find_equal<'a>(
    stack: &'a LayerStack,
    table: &Table,
    (index, fields): (&Index, &[Field]),
    values: &[Value],
    reads: Option<&ReadSet>,
) -> Result<Vec<(Key, Location<'a>)>> {
    let is_outside = index.partial && values.first().is_some_and(Value::is_null);
    if index.nulls_are_equal && !is_outside && values.iter().any(Value::is_null) {
        let entry = KeyRange::point(KeyKind::Entry.encode(values));
        if let Some(reads) = reads {
            reads.note(table.storage, Some(fields), std::slice::from_ref(&entry));
        }
        return Ok(stack.search(fields, &entry, usize::MAX)?.unwrap_or_default());
    }
    find_by(stack, (table, fields), values, reads)
}

/// Checks what a transaction wrote between two of its moments, on top of one snapshot.
pub(crate) struct ConstraintChecker<'a> {
    pub snapshot: &'a Snapshot,
    pub catalog: &'a Catalog,
    pub before: &'a Uncommitted,
    pub after: &'a Uncommitted,
    /// Where its lookups are noted, if anywhere.
    pub reads: Option<&'a ReadSet>,
    /// How much memory a check of a whole table may use.
    pub memory_bytes: usize,
    pub interrupt: Interrupt<'a>,
}

impl ConstraintChecker<'_> {
    pub fn stack(&self, table: &Table) -> LayerStack {
        self.after.stack(self.snapshot, table.storage)
    }

    pub fn written_tables(&self) -> impl Iterator<Item = &std::sync::Arc<Table>> {
        let written = self
            .after
            .writes
            .iter()
            .filter(|(id, own)| own.differs_from(self.before.write_set(*id)));
        written.filter_map(|(id, _)| self.catalog.table_stored_in(*id))
    }

    pub fn visit_written_keys(
        &self,
        table: &Table,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        self.written_layers(table).iter().try_for_each(|(layer, from)| {
            layer.visit_keys(*from, &mut |key| (self.interrupt)().and_then(|()| visit(key)))
        })
    }

    fn written_layers(&self, table: &Table) -> Vec<(Layer, u32)> {
        let own = self.after.write_set(table.storage);
        own.map_or(Vec::new(), |own| own.layers_since(self.before.write_set(table.storage)))
    }

    /// How many rows were written to `table`, if they are many.
    fn many_written(&self, table: &Table) -> Option<u64> {
        let layers = self.written_layers(table);
        let rows = layers.iter().map(|(layer, from)| layer.rows() - u64::from(*from)).sum();
        (rows >= MANY_ROWS).then_some(rows)
    }

    /// Checks the keys of `layers`, each from a position on, against `index` if the table has it.
    pub fn check_unique(
        &self,
        table: &Table,
        index: &Index,
        layers: &[(Layer, u32)],
    ) -> Result<()> {
        if !table.indexes.iter().any(|own| own.unique && own.fields == index.fields) {
            return Ok(());
        }
        let check = UniqueCheck::new(table, index, self.stack(table), None)?;
        layers
            .iter()
            .try_for_each(|(layer, from)| layer.visit_keys(*from, &mut |key| check.row(key)))
    }

    /// Checks the written rows against `UNIQUE`, and against the foreign keys that are `due`.
    pub fn check_all(&self, due: &dyn Fn(&ForeignKey) -> bool) -> Result<()> {
        for table in self.written_tables() {
            for index in table.indexes.iter().filter(|index| index.unique) {
                let check = UniqueCheck::new(table, index, self.stack(table), self.reads)?;
                let all_rows = || check.stack.layers.iter().map(Layer::rows).sum::<u64>();
                if self.many_written(table).is_some_and(|rows| rows * ROWS_PER_LOOKUP >= all_rows())
                {
                    check.all_rows(self.memory_bytes, self.interrupt)?;
                } else {
                    self.visit_written_keys(table, |key| check.row(key))?;
                }
            }
            self.check_references(table, due)?;
        }
        Ok(())
    }

    /// Checks the written rows against the foreign keys that are `due`.
    pub fn check_foreign_keys(&self, due: &dyn Fn(&ForeignKey) -> bool) -> Result<()> {
        self.written_tables().try_for_each(|table| self.check_references(table, due))
    }

    /// Checks that the rows written to `table` have their parents, and have left no orphans.
    fn check_references(&self, table: &Table, due: &dyn Fn(&ForeignKey) -> bool) -> Result<()> {
        for key in table.foreign_keys.iter().filter(|key| due(key)) {
            let link = ForeignKeyCheck::new(self, table, key)?;
            let written = self.written_layers(table);
            if !key.not_valid
                && self.many_written(table).is_some()
                && written.iter().all(|(_, from)| *from == 0)
            {
                let rows = LayerStack::uncommitted(written.into_iter().map(|w| w.0).collect());
                link.require_parents(&rows, self.interrupt)?;
                continue;
            }
            // Under a `NOT VALID` key, a row whose reference is unchanged is not checked.
            let older = key.not_valid.then(|| self.before.stack(self.snapshot, table.storage));
            self.visit_written_keys(table, |row| {
                let Some(values) = link.children.get(row, &link.fields)? else { return Ok(()) };
                match &older {
                    Some(older) if older.get(row, &link.fields)?.as_ref() == Some(&values) => {
                        Ok(())
                    }
                    _ => link.require_parent(&values),
                }
            })?;
        }
        for (child, key) in self.catalog.references_to(table.id).filter(|(_, key)| due(key)) {
            let (link, before) = (
                ForeignKeyCheck::new(self, child, key)?,
                self.before.stack(self.snapshot, table.storage),
            );
            self.visit_written_keys(table, |row| {
                before
                    .get(row, &link.parent_fields)?
                    .map_or(Ok(()), |old| link.forbid_orphans(&old))
            })?;
        }
        Ok(())
    }
}

struct UniqueCheck<'a> {
    table: &'a Table,
    index: &'a Index,
    fields: Vec<Field>,
    stack: LayerStack,
    reads: Option<&'a ReadSet>,
}

impl<'a> UniqueCheck<'a> {
    fn new(
        table: &'a Table,
        index: &'a Index,
        stack: LayerStack,
        reads: Option<&'a ReadSet>,
    ) -> Result<Self> {
        Ok(Self { table, index, fields: table.fields(&index.fields)?, stack, reads })
    }

    fn row(&self, key: &[u8]) -> Result<()> {
        self.stack.get(key, &self.fields)?.map_or(Ok(()), |values| self.run(&values))
    }

    /// Checks every row of the table, in so many bytes of memory.
    fn all_rows(&self, memory_bytes: usize, interrupt: Interrupt<'_>) -> Result<()> {
        if let Some(reads) = self.reads {
            reads.note(self.table.storage, Some(&self.fields), &[KeyRange::default()]);
        }
        let rows =
            Entries { stack: &self.stack, index: self.index, fields: &self.fields, interrupt };
        rows.visit_repeats(memory_bytes, &mut |values| self.run(values))
    }

    fn run(&self, values: &[Value]) -> Result<()> {
        // The first value of a partial index only says whether the index has the row.
        let (index, hidden) = (self.index, usize::from(self.index.partial));
        match find_equal(&self.stack, self.table, (index, &self.fields), values, self.reads)?.len()
        {
            0 | 1 => Ok(()),
            _ => Err(duplicate(self.table, &index.name, index.parts(), &values[hidden..])),
        }
    }
}

/// A foreign key with both of its tables, as they are at the later moment of a checker.
pub(crate) struct ForeignKeyCheck<'a> {
    pub key: &'a ForeignKey,
    pub child: &'a Table,
    pub fields: Vec<Field>,
    pub children: LayerStack,
    pub parent: &'a Table,
    pub parent_fields: Vec<Field>,
    pub parents: LayerStack,
    reads: Option<&'a ReadSet>,
}

impl<'a> ForeignKeyCheck<'a> {
    pub fn new(
        checker: &ConstraintChecker<'a>,
        child: &'a Table,
        key: &'a ForeignKey,
    ) -> Result<Self> {
        let parent = checker.catalog.table_by_id(key.parent)?;
        let (fields, parent_fields) =
            (child.fields(&key.fields)?, parent.fields(&key.parent_fields)?);
        Ok(Self {
            key,
            child,
            fields,
            children: checker.stack(child),
            parent,
            parent_fields,
            parents: checker.stack(parent),
            reads: checker.reads,
        })
    }

    pub fn has_parent(&self, values: &[Value]) -> Result<bool> {
        let (key, noted) =
            ((self.parent, &self.parent_fields[..]), (self.reads, Knowledge::Existence));
        Ok(!look_up(&self.parents, key, values, noted)?.is_empty())
    }

    pub fn children_of(&self, values: &[Value]) -> Result<Vec<(Key, Location<'_>)>> {
        find_by(&self.children, (self.child, &self.fields), values, self.reads)
    }

    /// Checks that each of `rows` has a parent. Values that have passed are not looked up again,
    /// as far as [`MAX_CHECKED_BYTES`] allows.
    fn require_parents(&self, rows: &LayerStack, interrupt: Interrupt<'_>) -> Result<()> {
        let (mut next, mut checked) = (rows.batches(self.fields.clone()), KeySet::default());
        while let Some(columns) = next()? {
            interrupt()?;
            if checked.bytes() > MAX_CHECKED_BYTES {
                checked = KeySet::default();
            }
            for (row, entry) in entries_of(&columns, &self.fields)?.iter().flatten().enumerate() {
                if checked.insert(entry) {
                    self.require_parent(&values_at(&columns, &self.fields, row))?;
                }
            }
        }
        Ok(())
    }

    fn require_parent(&self, values: &[Value]) -> Result<()> {
        let nulls = values.iter().filter(|value| value.is_null()).count();
        let reason = match nulls {
            0 if !self.has_parent(values)? => format!("\"{}\" has no such row", self.parent.name),
            1.. if self.key.match_full && nulls < values.len() => {
                "with MATCH FULL, all or none must be null".into()
            }
            _ => return Ok(()),
        };
        Err(Error::foreign_key_violation(format!(
            "{} in \"{}\" violates foreign key \"{}\": {reason}",
            describe(&self.fields, values),
            self.child.name,
            self.key.name,
        ))
        .of_constraint(&self.child.name, &self.key.name))
    }

    /// Fails if rows still refer to `values`, which a parent had and none has now.
    pub fn forbid_orphans(&self, values: &[Value]) -> Result<()> {
        if self.has_parent(values)? || self.children_of(values)?.is_empty() {
            return Ok(());
        }
        Err(Error::foreign_key_violation(format!(
            "removing {} from \"{}\" violates foreign key \"{}\": \"{}\" still refers to it",
            describe(&self.parent_fields, values),
            self.parent.name,
            self.key.name,
            self.child.name
        ))
        .of_constraint(&self.child.name, &self.key.name))
    }
}

impl ShardTxn {
    pub fn checker<'a>(
        &'a self,
        before: &'a Uncommitted,
        interrupt: Interrupt<'a>,
    ) -> ConstraintChecker<'a> {
        ConstraintChecker {
            snapshot: &self.snapshot,
            catalog: &self.uncommitted.catalog,
            before,
            after: &self.uncommitted,
            reads: self.reads_of_checks(),
            memory_bytes: self.shard.tuning().sort_bytes(),
            interrupt,
        }
    }

    /// Checks the constraints that are not deferred, for a statement that began at `start`.
    pub fn check_statement(&self, start: &Uncommitted, interrupt: Interrupt<'_>) -> Result<()> {
        let is_due = |key: &ForeignKey| !(self.is_deferred(key) || self.foreign_keys.are_off);
        self.checker(start, interrupt).check_all(&is_due)
    }

    /// Checks a new index against every row: the size of its entries, and that they are unique.
    pub fn check_index(
        &mut self,
        table: &Table,
        index: &Index,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        if index.unique {
            table.require_unsharded("adding UNIQUE")?;
            self.uncommitted_mut().new_unique.push((table.id, index.clone()));
        }
        let check = UniqueCheck::new(table, index, self.stack(table), None)?;
        let mut next = check.stack.batches(check.fields.clone());
        while let Some(columns) = next()? {
            interrupt()?;
            let entries = entries_of(&columns, &check.fields)?;
            if let Some(row) = entries.offsets().lengths().position(|bytes| bytes > MAX_KEY_BYTES) {
                let values = values_at(&columns, &check.fields, row);
                return Err(too_long_in(table, &check.fields, &values));
            }
        }
        if index.unique {
            check.all_rows(self.shard.tuning().sort_bytes(), interrupt)
        } else {
            Ok(())
        }
    }

    /// Checks every row against the foreign keys that are `due` and are new, or whose parent was
    /// rewritten. For those, the snapshot does not show which parent rows have gone.
    pub fn check_redefined_keys(
        &mut self,
        due: &dyn Fn(&ForeignKey) -> bool,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let (before, catalog) = (self.snapshot.state.catalog.clone(), self.catalog().clone());
        for child in catalog.tables() {
            // The rows of any other child are all newly written, and were checked as such.
            let Some(old) = before.table_stored_in(child.storage) else { continue };
            for key in child.foreign_keys.iter().filter(|key| due(key) && !key.not_valid) {
                let parent = catalog.table_by_id(key.parent)?;
                let is_same =
                    |other: &ForeignKey| other.parent == key.parent && other.fields == key.fields;
                if !old.foreign_keys.iter().any(is_same)
                    || before.table_stored_in(parent.storage).is_none()
                {
                    self.check_foreign_key(child, key, interrupt)?;
                }
            }
        }
        Ok(())
    }

    /// Checks a new foreign key against every row.
    pub fn check_foreign_key(
        &mut self,
        table: &Table,
        key: &ForeignKey,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let parent = self.catalog().table_by_id(key.parent)?.clone();
        self.all_rows(table, "foreign keys")?;
        self.all_rows(&parent, "foreign keys")?;
        let link = ForeignKeyCheck::new(&self.checker(&self.uncommitted, interrupt), table, key)?;
        link.require_parents(&link.children, interrupt)
    }
}
