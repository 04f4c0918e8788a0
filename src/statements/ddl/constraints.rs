//! Keys, `UNIQUE`, foreign keys and indexes.

use sqlparser::ast::{self, Expr, Ident, IndexColumn, ReferentialAction, TableConstraint};

use super::{DropBehavior, TableEditor, edit_table, unused_name};
use crate::catalog::reconcile::keeps_keys;
use crate::catalog::{Action, ForeignKey, Index, Schema, Table};
use crate::error::{Error, Result};
use crate::plan::bind::write::positions_of;
use crate::statements::context::Context;
use crate::statements::views;
use crate::syntax::names::{last_part, qualify};
use crate::syntax::parse::{at, refuse};
use crate::txn::Txn;
use crate::value::{FieldId, same_name};

#[derive(Clone, Copy, PartialEq, Eq)]
enum IndexKind {
    Plain,
    /// From `CREATE UNIQUE INDEX`.
    Unique,
    /// From a `UNIQUE` constraint, which `DROP INDEX` cannot drop.
    Constraint,
}

/// The positions of the columns of a key or an index.
fn key_columns(table: &Table, names: Vec<&Ident>) -> Result<Vec<usize>> {
    let positions = positions_of(table, names)?;
    match positions.iter().map(|&i| &table.schema.fields[i]).find(|field| !field.ty.is_key()) {
        Some(field) => Err(Error::unsupported(format!(
            "\"{}\" is a {}, which cannot be in a key or an index",
            field.name, field.ty
        ))),
        None => Ok(positions),
    }
}

/// The names of the columns of a key or an index.
/// An index serves both directions, so `ASC` and `DESC` make no difference to it.
pub(super) fn names_of(columns: &[IndexColumn]) -> Result<Vec<&Ident>> {
    let name = |column| match column {
        &IndexColumn {
            column: ast::OrderByExpr { expr: Expr::Identifier(ref name), .. },
            operator_class: None,
        } => Ok(name),
        other => Err(Error::unsupported(format!("a key or an index takes columns, not {other}"))),
    };
    columns.iter().map(name).collect()
}

fn ids_at(table: &Table, positions: &[usize]) -> Vec<FieldId> {
    positions.iter().map(|&i| table.schema.fields[i].id).collect()
}

/// Whether the constraint waits for the commit.
fn is_deferred(characteristics: Option<ast::ConstraintCharacteristics>) -> Result<bool> {
    refuse(
        "a constraint",
        &[(characteristics.is_some_and(|c| c.enforced == Some(false)), "NOT ENFORCED")],
    )?;
    Ok(characteristics.is_some_and(|c| c.initially == Some(ast::DeferrableInitial::Deferred)))
}

fn action(written: Option<ReferentialAction>) -> Result<Action> {
    Ok(match written {
        None | Some(ReferentialAction::NoAction) => Action::None,
        Some(ReferentialAction::Restrict) => Action::Restrict,
        Some(ReferentialAction::Cascade) => Action::Cascade,
        Some(ReferentialAction::SetNull) => Action::SetNull,
        Some(other) => {
            return Err(Error::unsupported(format!("a foreign key does not support {other}")));
        }
    })
}

/// The column lists whose values are unique in `table`.
fn unique_lists(table: &Table) -> impl Iterator<Item = Vec<FieldId>> {
    let indexes =
        table.indexes.iter().filter(|index| index.unique).map(|index| index.fields.clone());
    (!table.schema.has_row_id()).then(|| table.schema.key_ids()).into_iter().chain(indexes)
}

pub(super) fn create_index(
    cx: &Context<'_>,
    txn: &mut Txn,
    create: &ast::CreateIndex,
) -> Result<()> {
    let method = create
        .using
        .as_ref()
        .filter(|kind| !matches!(kind, ast::IndexType::BTree | ast::IndexType::Hash));
    refuse(
        "CREATE INDEX",
        &[
            (create.predicate.is_some(), "WHERE"),
            (!create.include.is_empty(), "INCLUDE"),
            (create.nulls_distinct == Some(false), "NULLS NOT DISTINCT"),
            (
                !((create.with.is_empty() || method.is_some())
                    && create.index_options.is_empty()
                    && create.alter_options.is_empty()),
                "options",
            ),
        ],
    )?;
    let qualified = create.name.as_ref().map(qualify).transpose()?;
    let table = cx.table(&create.table_name)?;
    let exists = qualified
        .is_some_and(|name| txn.catalog().table_with_index(table.sibling(name.name)).is_some());
    if create.if_not_exists && exists {
        return Ok(());
    }
    let name = create.name.as_ref().and_then(last_part);
    let mut editor = TableEditor::new(cx, txn, cx.table(&create.table_name)?.id)?;
    match method {
        Some(method) => editor.add_search_index(name, &method.to_string(), create),
        None if create.unique => editor.add_index(name, &create.columns, IndexKind::Unique),
        None => editor.add_index(name, &create.columns, IndexKind::Plain),
    }
}

impl TableEditor<'_> {
    /// The `given` name, or one made as PostgreSQL makes it. A constraint's name must be unique in
    /// its table, and an index's in the whole schema.
    pub fn constraint_name(
        &self,
        given: Option<&Ident>,
        columns: &[usize],
        suffix: &str,
    ) -> Result<String> {
        let is_index = matches!(suffix, "idx" | "key");
        let taken = |name: &str| {
            // As in PostgreSQL, a foreign key and an index that is no constraint may share a name.
            let may_share = match suffix {
                "idx" => self.table.foreign_keys.iter().any(|key| same_name(&key.name, name)),
                "fkey" => self
                    .table
                    .indexes
                    .iter()
                    .any(|index| !index.constraint && same_name(&index.name, name)),
                _ => false,
            };
            let namesakes = self.table.constraint_names().filter(|other| same_name(other, name));
            namesakes.count() > usize::from(may_share)
                || (is_index
                    && self.txn.catalog().table_with_index(self.table.sibling(name)).is_some())
        };
        match given {
            Some(name) if taken(&name.value) => Err(at(name)(Error::duplicate_object(format!(
                "a constraint or index \"{}\" already exists",
                name.value
            )))),
            Some(name) => Ok(name.value.clone()),
            None => {
                let columns: String = columns
                    .iter()
                    .map(|&i| format!("{}_", self.table.schema.fields[i].name))
                    .collect();
                Ok(unused_name(format!("{}_{columns}{suffix}", self.table.name), taken))
            }
        }
    }

    pub fn add_constraint(&mut self, constraint: &TableConstraint) -> Result<()> {
        match constraint {
            TableConstraint::PrimaryKey(key) => {
                let has_options = key.index_name.is_some()
                    || key.index_type.is_some()
                    || !key.index_options.is_empty();
                refuse(
                    "PRIMARY KEY",
                    &[
                        (has_options, "index options"),
                        (is_deferred(key.characteristics)?, "INITIALLY DEFERRED"),
                    ],
                )?;
                self.add_primary_key(key)
            }
            TableConstraint::Unique(unique) => {
                refuse(
                    "UNIQUE",
                    &[
                        (
                            unique.index_name.is_some()
                                || unique.index_type.is_some()
                                || !unique.index_options.is_empty(),
                            "index options",
                        ),
                        (
                            unique.nulls_distinct == ast::NullsDistinctOption::NotDistinct,
                            "NULLS NOT DISTINCT",
                        ),
                        (is_deferred(unique.characteristics)?, "INITIALLY DEFERRED"),
                    ],
                )?;
                self.add_index(unique.name.as_ref(), &unique.columns, IndexKind::Constraint)
            }
            TableConstraint::ForeignKey(key) => self.add_foreign_key(key),
            TableConstraint::Check(check) => self.add_check(check),
            other => Err(Error::unsupported(format!("the constraint {other} is not supported"))),
        }
    }

    fn add_primary_key(&mut self, key: &ast::PrimaryKeyConstraint) -> Result<()> {
        if !self.table.schema.has_row_id() {
            return Err(Error::invalid(format!(
                "\"{}\" has a primary key already",
                self.table.name
            )));
        }
        let mut schema = Schema::clone(&self.table.schema);
        schema.key = key_columns(&self.table, names_of(&key.columns)?)?
            .iter()
            .map(|position| position - 1)
            .collect();
        schema.fields.remove(0);
        schema.key.clone().into_iter().for_each(|i| schema.fields[i].nullable = false);
        let name = self.constraint_name(key.name.as_ref(), &[], "pkey")?;
        self.edit(|table| table.key_name = name)?;
        self.rewrite(schema, &mut |_, mut columns| Ok(columns.split_off(1)))
    }

    fn drop_primary_key(&mut self) -> Result<()> {
        let mut schema = Schema { next_field: self.table.schema.next_field, ..Schema::keyless() };
        schema.fields.extend(self.table.schema.fields.iter().cloned());
        self.edit(|table| table.key_name.clear())?;
        let table = self.table.clone();
        self.rewrite(schema, &mut |txn, mut columns| {
            let ids = (0..columns[0].len())
                .map(|_| txn.home.next_key(&table))
                .collect::<Result<Vec<_>>>()?;
            columns.insert(0, std::sync::Arc::new(arrow::array::Int64Array::from(ids)));
            Ok(columns)
        })
    }

    fn add_index(
        &mut self,
        name: Option<&Ident>,
        columns: &[IndexColumn],
        kind: IndexKind,
    ) -> Result<()> {
        let (unique, constraint) = (kind != IndexKind::Plain, kind == IndexKind::Constraint);
        let positions = key_columns(&self.table, names_of(columns)?)?;
        let name =
            self.constraint_name(name, &positions, if constraint { "key" } else { "idx" })?;
        let index = Index {
            name,
            fields: ids_at(&self.table, &positions),
            unique,
            constraint,
            search: None,
        };
        self.edit(|table| table.indexes.push(index.clone()))?;
        self.txn.home.check_index(&self.table, &index, &|| self.cx.check())
    }

    fn add_foreign_key(&mut self, key: &ast::ForeignKeyConstraint) -> Result<()> {
        let other_match =
            key.match_kind.is_some_and(|kind| kind != ast::ConstraintReferenceMatchKind::Simple);
        refuse(
            "a foreign key",
            &[(other_match, "MATCH FULL or PARTIAL"), (key.index_name.is_some(), "an index name")],
        )?;
        let parent = self.now().table(&key.foreign_table)?.clone();
        let columns = key_columns(&self.table, key.columns.iter().collect())?;
        let referred = match &key.referred_columns[..] {
            [] if parent.schema.has_row_id() => {
                return Err(Error::invalid(format!(
                    "\"{}\" has no primary key to refer to",
                    parent.name
                )));
            }
            [] => parent.schema.key_ids(),
            names => ids_at(&parent, &positions_of(&parent, names)?),
        };
        if referred.len() != columns.len() {
            return Err(Error::invalid(format!(
                "a foreign key of {} columns refers to {}",
                columns.len(),
                referred.len()
            )));
        }
        let parent_fields = unique_lists(&parent)
            .find(|ids| ids.len() == referred.len() && ids.iter().all(|id| referred.contains(id)));
        let parent_fields = parent_fields.ok_or_else(|| {
            Error::invalid(format!(
                "a foreign key must refer to the primary key or to unique columns of \"{}\"",
                parent.name
            ))
        })?;
        // In the order of the parent's key, so that one list of values finds both sides.
        let paired =
            parent_fields.iter().filter_map(|id| referred.iter().position(|other| other == id));
        let key = ForeignKey {
            name: self.constraint_name(key.name.as_ref(), &columns, "fkey")?,
            fields: paired.map(|i| self.table.schema.fields[columns[i]].id).collect(),
            parent: parent.id,
            parent_fields,
            on_delete: action(key.on_delete)?,
            on_update: action(key.on_update)?,
            deferred: is_deferred(key.characteristics)?,
        };
        self.edit(|table| table.foreign_keys.push(key.clone()))?;
        self.check_foreign_key_types()?;
        self.txn.home.check_foreign_key(&self.table, &key, &|| self.cx.check())
    }

    /// Fails if a foreign key from or to the table joins columns whose values do not compare as keys.
    pub fn check_foreign_key_types(&self) -> Result<()> {
        let catalog = self.txn.catalog();
        let own = self.table.foreign_keys.iter().map(|key| (&self.table, key));
        for (child, key) in own.chain(catalog.references_to(self.table.id)) {
            let theirs = catalog.table_by_id(key.parent)?.fields(&key.parent_fields)?;
            for (from, to) in child.fields(&key.fields)?.iter().zip(&theirs) {
                let (a, b) = (from.ty.base(), to.ty.base());
                if !(keeps_keys(a, b) || keeps_keys(b, a)) {
                    let sides = format!(
                        "\"{}\" is {} and \"{}\" is {}",
                        from.name, from.ty, to.name, to.ty
                    );
                    return Err(Error::invalid(format!(
                        "foreign key \"{}\" needs types of one kind, but {sides}",
                        key.name
                    )));
                }
            }
        }
        Ok(())
    }

    /// Drops the foreign keys to this table that are `doomed`. Without `CASCADE`, one is an error.
    pub fn drop_foreign_keys_to(
        &mut self,
        doomed: &dyn Fn(&ForeignKey) -> bool,
        behavior: DropBehavior,
    ) -> Result<()> {
        let catalog = self.txn.catalog().clone();
        for (child, key) in catalog.references_to(self.table.id).filter(|(_, key)| doomed(key)) {
            if behavior == DropBehavior::Restrict {
                return Err(Error::still_needed(format!(
                    "foreign key \"{}\" of \"{}\" needs it; drop that first, or use CASCADE",
                    key.name, child.name
                )));
            }
            edit_table(self.txn, child.id, |child| {
                child.foreign_keys.retain(|other| other.name != key.name)
            })?;
        }
        self.table = self.txn.catalog().table_by_id(self.table.id)?.clone();
        Ok(())
    }

    pub fn require_constraint(&self, name: &Ident) -> Result<()> {
        if self.table.constraint_names().any(|other| same_name(other, &name.value)) {
            return Ok(());
        }
        let missing = format!("constraint \"{}\" not found in \"{}\"", name.value, self.table.name);
        Err(at(name)(Error::unknown_name(missing, &name.value, self.table.constraint_names())))
    }

    /// Drops a constraint or an index.
    pub fn drop_constraint(&mut self, name: &Ident, behavior: DropBehavior) -> Result<()> {
        self.require_constraint(name)?;
        let stays = |other: &str| !same_name(other, &name.value);
        let is_foreign_key = self.has_foreign_key(name);
        self.edit(|table| {
            table.checks.retain(|check| stays(&check.name));
            table.indexes.retain(|index| is_foreign_key || stays(&index.name));
            table.foreign_keys.retain(|key| stays(&key.name));
        })?;
        let is_key = !stays(&self.table.key_name);
        let unique: Vec<_> = unique_lists(&self.table).skip(usize::from(is_key)).collect();
        self.drop_foreign_keys_to(&|key| !unique.contains(&key.parent_fields), behavior)?;
        if is_key {
            self.drop_primary_key()?;
            // A view that groups by the key may show other columns only because of it.
            views::revalidate(self.cx, self.txn, self.table.id, behavior.for_views())?;
        }
        Ok(())
    }

    fn has_foreign_key(&self, name: &Ident) -> bool {
        self.table.foreign_keys.iter().any(|key| same_name(&key.name, &name.value))
    }

    /// Drops an index that is no constraint, and leaves a foreign key that has the same name.
    pub fn drop_plain_index(&mut self, name: &str, behavior: DropBehavior) -> Result<()> {
        self.edit(|table| table.indexes.retain(|index| !same_name(&index.name, name)))?;
        let unique: Vec<_> = unique_lists(&self.table).collect();
        self.drop_foreign_keys_to(&|key| !unique.contains(&key.parent_fields), behavior)
    }

    pub fn rename_constraint(&mut self, name: &Ident, to: &Ident) -> Result<()> {
        self.require_constraint(name)?;
        let to = self.constraint_name(Some(to), &[], "key")?;
        let is_foreign_key = self.has_foreign_key(name);
        self.edit(|table| {
            let checks = table.checks.iter_mut().map(|check| &mut check.name);
            let indexes =
                table.indexes.iter_mut().filter(|_| !is_foreign_key).map(|index| &mut index.name);
            let keys =
                table.foreign_keys.iter_mut().map(|key| &mut key.name).chain([&mut table.key_name]);
            checks
                .chain(indexes)
                .chain(keys)
                .filter(|other| same_name(other, &name.value))
                .for_each(|other| other.clone_from(&to));
        })
    }
}
