//! A statement with slots for its constants, and the state that is shared while one is written.

use fastrand::Rng;
use siltdb::Value;

use super::schema::{Column, Table};
use super::values::{Slot, literal};

/// What a statement does, which decides how its outcomes are compared.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Reads,
    /// Its `ORDER BY` leaves ties only between rows that look the same.
    ReadsInOrder,
    Writes,
    /// It changes definitions, layers or the state of the transaction.
    Other,
}

pub struct Template {
    /// It has `$1` for the first slot, and so on.
    pub silt: String,
    pub postgres: String,
    pub slots: Vec<Slot>,
    pub effect: Effect,
}

/// Puts the values in as literals. The last goes first, since `$1` is also the start of `$10`.
pub fn fill(sql: &str, values: &[Value]) -> String {
    let numbered = values.iter().enumerate().rev();
    numbered.fold(sql.into(), |sql: String, (position, value)| {
        sql.replace(&format!("${}", position + 1), &literal(value))
    })
}

/// A table under the name by which a statement knows it.
#[derive(Clone)]
pub struct Source<'a> {
    pub alias: String,
    pub table: &'a Table,
}

impl Source<'_> {
    pub fn name(&self, column: &Column) -> String {
        format!("{}.{}", self.alias, column.name)
    }

    pub fn names(&self, columns: &[Column]) -> Vec<String> {
        columns.iter().map(|column| self.name(column)).collect()
    }
}

/// Writes one template. Its methods are in `conditions`, `queries` and `writes`.
pub struct Writer<'a> {
    pub random: Rng,
    pub tables: &'a [Table],
    slots: Vec<Slot>,
    aliases: usize,
    has_large_table: bool,
}

impl<'a> Writer<'a> {
    pub fn new(tables: &'a [Table], random: Rng) -> Self {
        Self { random, tables, slots: Vec::new(), aliases: 0, has_large_table: false }
    }

    pub fn finish(self, sql: String, effect: Effect) -> Template {
        Template { postgres: sql.clone(), silt: sql, slots: self.slots, effect }
    }

    pub fn one_in(&mut self, count: u8) -> bool {
        self.random.u8(..count) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        self.random.choice(choices).unwrap().clone()
    }

    pub fn slot(&mut self, slot: Slot) -> String {
        self.slots.push(slot);
        format!("${}", self.slots.len())
    }

    pub fn alias(&mut self) -> String {
        self.aliases += 1;
        format!("a{}", self.aliases)
    }

    /// A statement uses a large table at most once, which bounds the size of its joins.
    pub fn source(&mut self) -> Source<'a> {
        let allowed = |table: &&Table| !(self.has_large_table && table.is_large());
        let tables: Vec<_> = self.tables.iter().filter(allowed).collect();
        let table = self.pick(&tables);
        self.has_large_table |= table.is_large();
        Source { alias: self.alias(), table }
    }

    /// A column that is `wanted`, of which there must be one. It often leads the key or an index.
    pub fn column(&mut self, source: &Source, wanted: impl Fn(&Column) -> bool) -> Column {
        let leading = source.table.access_path(&mut self.random).swap_remove(0);
        if wanted(&leading) && self.random.bool() {
            return leading;
        }
        let columns: Vec<_> = source.table.columns.iter().filter(|column| wanted(column)).collect();
        self.pick(&columns).clone()
    }

    pub fn any_column(&mut self, source: &Source) -> Column {
        self.column(source, |_| true)
    }
}
