//! Templates of writes.
//!
//! PostgreSQL checks uniqueness row by row, and Silt when the statement ends. The two agree here
//! because no statement frees a unique value that another of its rows could take.

use std::slice::from_ref;

use super::schema::{Column, Family, Role, Table, Type, names};
use super::template::{Effect, Source, Template, Writer};
use super::values::Slot;

impl Writer<'_> {
    pub fn write(mut self) -> Template {
        let target = self.source();
        let sql = match self.random.u8(..16) {
            0..3 if target.table.replaces => return self.replace(&target),
            0..3 => self.insert(&target),
            3..6 => self.upsert(&target),
            6 => self.insert_select(&target),
            7..10 => self.update(&target),
            10 => self.update_from(&target),
            11 | 12 => self.delete(&target),
            13 => self.delete_using(&target),
            // PostgreSQL 15 has no `RETURNING` after `MERGE`.
            _ => {
                let sql = self.merge(&target);
                return self.finish(sql, Effect::Writes);
            }
        };
        let sql = sql + &self.returning(&target);
        self.finish(sql, Effect::Writes)
    }

    fn returning(&mut self, target: &Source) -> String {
        match self.random.u8(..4) {
            0 => format!(" RETURNING {}.*", target.alias),
            1 => {
                let columns = [self.any_column(target), self.any_column(target)];
                format!(" RETURNING {}", target.names(&columns).join(", "))
            }
            _ => String::new(),
        }
    }

    fn insert_rows(&mut self, target: &Source, count: usize, slot: fn(Column) -> Slot) -> String {
        let mut columns = target.table.given();
        columns.retain(|column| column.role != Role::Optional || !self.one_in(6));
        let mut rows = Vec::new();
        for _ in 0..count {
            let row: Vec<_> = columns.iter().map(|c| self.slot(slot(c.clone()))).collect();
            rows.push(format!("({})", row.join(", ")));
        }
        let (table, alias) = (&target.table.name, &target.alias);
        format!("INSERT INTO {table} AS {alias} ({}) VALUES {}", names(&columns), rows.join(", "))
    }

    fn insert(&mut self, target: &Source) -> String {
        let count = self.pick(&[1, 1, 2]);
        self.insert_rows(target, count, Slot::Inserted)
    }

    /// Silt's plain `INSERT`, which PostgreSQL spells as an upsert of every column.
    fn replace(mut self, target: &Source) -> Template {
        let (insert, returning) =
            (self.insert_rows(target, 1, Slot::Inserted), self.returning(target));
        let assign = |column: &Column| format!("{0} = excluded.{0}", column.name);
        let all: Vec<_> = target.table.given().iter().map(assign).collect();
        let key = names(&target.table.key());
        let postgres =
            format!("{insert} ON CONFLICT ({key}) DO UPDATE SET {}{returning}", all.join(", "));
        Template { postgres, ..self.finish(insert + &returning, Effect::Writes) }
    }

    fn upsert(&mut self, target: &Source) -> String {
        let count = self.pick(&[1, 1, 3]);
        let insert = self.insert_rows(target, count, Slot::Proposed);
        let Some(arbiter) = self.arbiter(target.table) else {
            return format!("{insert} ON CONFLICT DO NOTHING");
        };
        if self.one_in(4) {
            return format!("{insert} ON CONFLICT {arbiter} DO NOTHING");
        }
        let column = self.column(target, Column::is_plain);
        let assignment = match self.random.bool() {
            true => format!("{0} = excluded.{0}", column.name),
            false => self.assignment(target, &column),
        };
        let mut sql = format!("{insert} ON CONFLICT {arbiter} DO UPDATE SET {assignment}");
        if self.one_in(3) {
            sql += &format!(" WHERE {} <> excluded.{}", target.name(&column), column.name);
        }
        sql
    }

    /// A target that names the key or a unique index.
    fn arbiter(&mut self, table: &Table) -> Option<String> {
        // With another arbiter, a row whose key exists would replace it, and PostgreSQL's fail.
        let unique = table.indexes.iter().filter(|index| index.is_unique && !table.replaces);
        let mut choices: Vec<_> =
            unique.map(|index| Some(index.parts(table) + &index.where_clause())).collect();
        let key = (!table.key().is_empty()).then(|| format!("({})", names(&table.key())));
        choices.extend([key.clone(), key, None]);
        self.pick(&choices)
    }

    /// Copies rows within a table, under other values in the columns that must be unique.
    fn insert_select(&mut self, target: &Source) -> String {
        let source = Source { alias: self.alias(), table: target.table };
        let columns = &target.table.given();
        let mut outputs = source.names(columns);
        let order = self.total_order(from_ref(&source), &outputs);
        let key_width = target.table.key().len();
        for position in key_width.saturating_sub(1)..=key_width {
            let column = &columns[position];
            let value = self.slot(Slot::Stored(column.clone()));
            outputs[position] = format!("CAST({value} AS {})", column.data_type.sql());
        }
        format!(
            "INSERT INTO {0} AS {1} ({2}) SELECT {3} FROM {0} {4} WHERE {5} {order} LIMIT 5 \
             ON CONFLICT DO NOTHING",
            target.table.name,
            target.alias,
            names(columns),
            outputs.join(", "),
            source.alias,
            self.simple_condition(&source)
        )
    }

    /// A column on which rows can clash is given only constants.
    fn assignment(&mut self, target: &Source, column: &Column) -> String {
        let old = target.name(column);
        let value = match column.family() {
            _ if !column.is_plain() || self.random.bool() => {
                self.slot(Slot::Stored(column.clone()))
            }
            Family::Integer => format!("{old} % 20 + 1"),
            Family::Decimal | Family::Double => format!("{old} + 0.25"),
            Family::Boolean => format!("NOT {old}"),
            _ => format!("coalesce({old}, {})", self.slot(Slot::Stored(column.clone()))),
        };
        format!("{} = {value}", column.name)
    }

    fn update(&mut self, target: &Source) -> String {
        let start = format!("UPDATE {} AS {} SET", target.table.name, target.alias);
        let first = &target.table.columns[0];
        if first.role == Role::Key && first.family() == Family::Integer && self.one_in(4) {
            // Keys move ahead of a scan in key order, which must not meet their rows again.
            let (key, condition) = (target.name(first), self.seek(target));
            let moved = format!("{} = {key} + 60", first.name);
            return format!("{start} {moved} WHERE {key} BETWEEN 0 AND 59 AND {condition}");
        }
        let column = self.column(target, |column| column.role != Role::Generated);
        let mut assignments = self.assignment(target, &column);
        if self.random.bool() {
            let other = self.column(target, |other| other.is_plain() && other.name != column.name);
            assignments += &format!(", {}", self.assignment(target, &other));
        }
        format!("{start} {assignments} WHERE {}", self.condition(target))
    }

    /// A subquery called `s`, whose column `j` is unique and matches the column of `target` that is
    /// returned with it. Its column `n` is a small integer.
    fn grouped_source(&mut self, target: &Source) -> (String, Column) {
        let source = self.source();
        let (ours, theirs) = loop {
            let (ours, theirs) = self.pair(&source, target);
            if ours.family() == theirs.family() {
                break (source.name(&ours), theirs);
            }
        };
        let sql = format!(
            "(SELECT {ours} AS j, count(*) % 20 AS n FROM {} {} WHERE {ours} IS NOT NULL AND {} \
             GROUP BY {ours}) AS s",
            source.table.name,
            source.alias,
            self.seek(&source)
        );
        (sql, theirs)
    }

    fn update_from(&mut self, target: &Source) -> String {
        let start = format!("UPDATE {} AS {} SET", target.table.name, target.alias);
        if self.random.bool() {
            let (source, column) = self.grouped_source(target);
            return format!("{start} c1 = s.n FROM {source} WHERE {} = s.j", target.name(&column));
        }
        // Several rows may match one of the target, so the new value does not depend on them.
        let (source, column) = (self.source(), self.column(target, Column::is_plain));
        format!(
            "{start} {} FROM {} {} WHERE {} AND {}",
            self.assignment(target, &column),
            source.table.name,
            source.alias,
            self.link(target, &source),
            self.seek(&source)
        )
    }

    /// It has two conditions, so that it seldom empties the table.
    fn delete(&mut self, target: &Source) -> String {
        let (table, alias) = (&target.table.name, &target.alias);
        let (first, second) = (self.condition(target), self.seek(target));
        format!("DELETE FROM {table} AS {alias} WHERE {first} AND {second}")
    }

    fn delete_using(&mut self, target: &Source) -> String {
        let source = self.source();
        format!(
            "DELETE FROM {} AS {} USING {} {} WHERE {} AND {}",
            target.table.name,
            target.alias,
            source.table.name,
            source.alias,
            self.link(target, &source),
            self.seek(&source)
        )
    }

    fn merge(&mut self, target: &Source) -> String {
        let (source, joined) = self.grouped_source(target);
        let (table, alias, matched) = (&target.table.name, &target.alias, target.name(&joined));
        let start = format!("MERGE INTO {table} AS {alias} USING {source} ON {matched} = s.j");
        let update = "WHEN MATCHED THEN UPDATE SET c1 = s.n";
        if self.random.bool() {
            return format!("{start} WHEN MATCHED AND {} THEN DELETE {update}", self.seek(target));
        }
        let mut values = Vec::new();
        for column in &target.table.given() {
            // PostgreSQL has no `TINYINT`, so its column would accept more.
            let is_copied = column.name == joined.name && column.data_type != Type::TinyInt;
            values.push(if is_copied {
                "s.j".into()
            } else {
                self.slot(Slot::Stored(column.clone()))
            });
        }
        let (columns, values) = (names(&target.table.given()), values.join(", "));
        format!(
            "{start} {update} WHEN NOT MATCHED AND s.n = 1 THEN INSERT ({columns}) VALUES ({values})"
        )
    }
}
