//! Changing a column's type, and rewriting a table where that takes more than a new schema.

use arrow::array::ArrayRef;
use sqlparser::ast::Expr;

use super::{field_at, field_at_mut, is_map_key};
use crate::catalog::reconcile::{keeps_keys, widens};
use crate::catalog::{ObjectId, Schema, StorageId, Table, require_shallow};
use crate::error::{Error, Result};
use crate::statements::ddl::TableEditor;
use crate::statements::expression::{Expression, inputs};
use crate::statements::stored::editions;
use crate::statements::views::{self, BrokenViews};
use crate::statements::write::Rules;
use crate::syntax::parse::{self, refuse};
use crate::txn::{OnKey, Txn, duplicate, key_of};
use crate::value::array::{build, value_at, values};
use crate::value::cast::{Cast, cast_column, cast_column_in, depends_on_zone};
use crate::value::{Field, Type, Value, same_name};

/// Turns a block's columns under the old schema into those under the new one.
type Convert<'a> = &'a mut dyn FnMut(&mut Txn, Vec<ArrayRef>) -> Result<Vec<ArrayRef>>;

/// Gives each field inside `to` the id and `NOT NULL` of its namesake in `from`, or a new id.
fn inherit(from: &Type, to: &mut Type, schema: &mut Schema) {
    for child in to.children_mut() {
        match from.children().iter().find(|old| same_name(&old.name, &child.name)) {
            Some(old) => {
                (child.id, child.nullable) = (old.id, old.nullable);
                inherit(&old.ty, &mut child.ty, schema);
            }
            None => schema.assign_ids(child),
        }
    }
}

/// `to` with the field ids of `from`, if it has the same shape. `leaves` says whether one scalar
/// type may become another.
fn align(from: &Type, to: &Type, leaves: &dyn Fn(&Type, &Type) -> bool) -> Option<Type> {
    if from.children().is_empty() || to.children().is_empty() {
        return (from.children().len() == to.children().len() && leaves(from, to))
            .then(|| to.clone());
    }
    if std::mem::discriminant(from) != std::mem::discriminant(to)
        || from.children().len() != to.children().len()
    {
        return None;
    }
    let mut aligned = from.clone();
    for (child, new) in aligned.children_mut().iter_mut().zip(to.children()) {
        child.ty =
            align(&child.ty, &new.ty, leaves).filter(|_| same_name(&child.name, &new.name))?;
    }
    Some(aligned)
}

fn clear_initials(field: &mut Field) {
    field.initial = Value::Null;
    field.ty.children_mut().iter_mut().for_each(clear_initials);
}

/// Puts `new` in place of the struct field at `path` inside `value`. A null struct stays null.
fn replace_inside(value: &mut Value, path: &[usize], new: Value) {
    match (path, value) {
        ([], value) => *value = new,
        ([first, rest @ ..], Value::Struct(fields)) => {
            replace_inside(&mut fields[*first].1, rest, new)
        }
        _ => {}
    }
}

impl TableEditor<'_> {
    pub fn change_type(
        &mut self,
        path: &[usize],
        to: Type,
        domain: Option<ObjectId>,
        using: Option<&Expr>,
    ) -> Result<()> {
        let (id, is_generated) =
            (self.table.schema.fields[path[0]].id, self.table.is_generated(path[0]));
        refuse("a nested field", &[(path.len() > 1 && domain.is_some(), "a domain")])?;
        refuse("a generated column", &[(is_generated && using.is_some(), "USING")])?;
        if let Some(reader) = self.generated_from(path[0])?.first() {
            return Err(Error::unsupported(format!(
                "cannot change the type of a column that generated column \"{reader}\" reads"
            )));
        }
        let indexes = self.drop_indexes_computed_from(path[0])?;
        if path.len() == 1 {
            self.edit(|table| {
                match domain {
                    Some(domain) => table.domains.insert(id, domain),
                    None => table.domains.remove(&id),
                };
            })?;
        }
        self.retype(path, to, using)?;
        self.check_domain(path[0], &|rules| rules)?;
        indexes.into_iter().try_for_each(|index| self.add_index(index))
    }

    fn retype(&mut self, path: &[usize], to: Type, using: Option<&Expr>) -> Result<()> {
        require_shallow(&to, path.len() - 1)?;
        let (old, mut schema) = (self.table.clone(), Schema::clone(&self.table.schema));
        let field = field_at(&old.schema, path);
        let in_keys = old.schema.key_ids().contains(&field.id)
            || old.indexed().iter().any(|ids| ids.contains(&field.id));

        if (in_keys || is_map_key(&old.schema, path)) && !to.is_key() {
            return Err(Error::invalid(format!(
                "\"{}\" is in a key or an index, so it cannot be a {to}",
                field.name
            )));
        }
        for index in old.search_indexes().filter(|index| index.field.id == field.id) {
            index
                .search
                .require_suits(&Field { ty: to.clone(), ..field.clone() })
                .map_err(|error| error.context(format!("index \"{}\"", index.name)))?;
        }
        // Stored rows can stay if each value only widens, and keys also keep their encoding.
        let widened = align(&field.ty, &to, if in_keys { &keeps_keys } else { &widens });
        match widened.filter(|_| using.is_none() && !old.is_generated(path[0])) {
            Some(widened) => {
                field_at_mut(&mut schema, path).ty = widened;
                self.set_reshaped(schema, path[0])?;
            }
            None => {
                let mut to = to;
                inherit(&field.ty, &mut to, &mut schema);
                field_at_mut(&mut schema, path).ty = to;
                self.convert(schema, path, using)?;
                self.converted.push(old.schema.fields[path[0]].id);
            }
        }
        self.check_foreign_key_types()?;
        if let Some(sql) = editions::default_sql(&old, &old.schema.fields[path[0]])? {
            self.set_default(path[0], Some(&parse::expression(&sql)?))?;
        }
        self.compile_checks()?;
        views::revalidate(self.cx, self.txn, old.id, BrokenViews::Refuse)
    }

    /// Rewrites the table under `schema`, in which the field at `path` has another type.
    fn convert(&mut self, schema: Schema, path: &[usize], using: Option<&Expr>) -> Result<()> {
        let (cx, old) = (self.cx, self.table.clone());
        if using.is_some()
            && (1..path.len())
                .any(|depth| !matches!(field_at(&schema, &path[..depth]).ty, Type::Struct(_)))
        {
            return Err(Error::unsupported(
                "USING cannot reach inside a list or a map; change the type of the whole column",
            ));
        }
        let using = using.map(|expr| {
            Expression::stored(expr.clone(), &inputs(&old.name, old.columns())).in_session_zone()
        });
        let inputs_used = using.as_ref().map(|using| using.inputs_used(cx)).transpose()?;
        for i in inputs_used.unwrap_or_default() {
            let read = &old.columns()[i];
            if self.converted.contains(&read.id) {
                return Err(Error::unsupported(format!(
                    "USING cannot read \"{}\", which the same statement has already converted",
                    read.name
                )));
            }
        }
        let (column, leaf) = (schema.fields[path[0]].clone(), field_at(&schema, path).ty.clone());
        let cast = |array: &ArrayRef, from: &Type, to: &Type| match cx.settings().zone {
            Some(zone) if depends_on_zone(from, to) => cast_column_in(array, from, to, zone),
            _ => cast_column(array, from, to, Cast::Assignment),
        };
        let convert = |columns: &[ArrayRef]| {
            let Some(using) = &using else {
                let from = &old.schema.fields[path[0]].ty;
                return cast(&columns[path[0]], from, &column.ty);
            };
            let (computed, from) =
                using.evaluate_columns(cx, &columns[old.schema.visible()], columns[0].len())?;
            let computed = cast(&computed, &from, &leaf)?;
            if path.len() == 1 {
                return Ok(computed);
            }
            let mut whole = values(&columns[path[0]], &old.schema.fields[path[0]].ty);
            whole
                .iter_mut()
                .zip(values(&computed, &leaf))
                .for_each(|(value, new)| replace_inside(value, &path[1..], new));
            build(&column.ty, &whole)
        };
        self.rewrite(schema, &mut |_, mut columns| {
            let context =
                format!("cannot change the type of column \"{}\" of \"{}\"", column.name, old.name);
            columns[path[0]] = convert(&columns).map_err(|error| error.context(context))?;
            Ok(columns)
        })
    }

    /// Writes the live rows to new storage under `schema`, and checks every constraint on them.
    pub fn rewrite(&mut self, schema: Schema, convert: Convert<'_>) -> Result<()> {
        self.copy_rows(schema, &|_| {}, convert)?;
        if self.is_new { Ok(()) } else { self.check_all_rows() }
    }

    /// Writes the live rows to new storage under `schema`, once `change` has made the rest of the
    /// definition fit that. Their generated fields are computed anew.
    pub fn copy_rows(
        &mut self,
        mut schema: Schema,
        change: &dyn Fn(&mut Table),
        convert: Convert<'_>,
    ) -> Result<()> {
        let (cx, old, storage) = (self.cx, self.table.clone(), StorageId(self.txn.allocate_id()?));
        let mut rows = self
            .txn
            .home
            .all_rows(&old, "a change that rewrites its rows")?
            .batches(old.schema.fields.clone());
        schema.fields.iter_mut().for_each(clear_initials);
        self.edit(|table| {
            table.storage = storage;
            change(table);
        })?;
        self.set_schema(schema)?;
        if self.is_new {
            return Ok(());
        }
        let (table, mut count) = (self.table.clone(), 0);
        let (now, rules) = (self.now(), Rules::of(cx, self.txn, &table)?);
        let convert: Convert<'_> = &mut |txn, columns| {
            let mut columns = convert(txn, columns)?;
            rules.generate_columns(&now, &mut columns).map(|()| columns)
        };
        // A bulk write keeps only the last of the rows that share a key. If that loses any, the
        // old rows are written again, one by one, to name that key.
        let (source, before) = (self.txn.home.stack(&old), self.txn.savepoint());
        self.txn.put_batches(&table, OnKey::Replace, &mut |txn| {
            cx.check()?;
            let columns = rows()?.map(|columns| convert(txn, columns)).transpose()?;
            count += columns.as_ref().map_or(0, |columns| columns[0].len());
            Ok(columns)
        })?;
        if self.count_rows()? != count {
            self.txn.roll_back_to(&before)?;
            return self.find_duplicate(&mut source.batches(old.schema.fields.clone()), convert);
        }
        self.txn.home.note_rewrite(&old, &table)
    }

    fn count_rows(&self) -> Result<usize> {
        let mut rows = self
            .txn
            .home
            .stack(&self.table)
            .batches(self.table.schema.key_fields().take(1).cloned().collect());
        std::iter::from_fn(|| rows().transpose()).map(|columns| Ok(columns?[0].len())).sum()
    }

    /// Writes the rows again, one by one, to fail at the first whose key is taken.
    fn find_duplicate(
        &mut self,
        rows: &mut dyn FnMut() -> Result<Option<Vec<ArrayRef>>>,
        convert: Convert<'_>,
    ) -> Result<()> {
        let table = self.table.clone();
        while let Some(columns) = rows()?.map(|columns| convert(self.txn, columns)).transpose()? {
            self.cx.check()?;
            for at in 0..columns[0].len() {
                let row: Vec<_> = columns
                    .iter()
                    .zip(&table.schema.fields)
                    .map(|(column, field)| value_at(column, at, &field.ty))
                    .collect();
                if self.txn.home.stack(&table).find(&key_of(&table, &row))?.is_some() {
                    let key: Vec<_> = table.schema.key.iter().map(|&i| row[i].clone()).collect();
                    return Err(duplicate(&table, &table.key_name, &table.schema.key_ids(), &key));
                }
                self.txn.home.put(&table, row)?;
            }
        }
        Ok(())
    }

    fn check_all_rows(&mut self) -> Result<()> {
        self.check_foreign_key_types()?;
        self.run_checks()?;
        let (table, catalog, cx) = (self.table.clone(), self.txn.catalog().clone(), self.cx);
        for index in table.indexes.iter().filter(|index| index.unique) {
            self.txn.home.check_index(&table, index, &|| cx.check())?;
        }
        let own = table.foreign_keys.iter().map(|key| (&table, key));
        own.chain(catalog.references_to(table.id)).filter(|(_, key)| !key.not_valid).try_for_each(
            |(child, key)| self.txn.home.check_foreign_key(child, key, &|| cx.check()),
        )
    }
}
