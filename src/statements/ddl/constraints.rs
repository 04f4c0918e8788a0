//! Keys, `UNIQUE` and foreign keys, and what all constraints share.

use std::sync::Arc;

use arrow::array::Int64Array;
use sqlparser::ast::{self, Expr, Ident, IndexColumn, ReferentialAction, TableConstraint};

use super::indexes::{IndexDefinition, IndexKind, require_indexable};
use super::{DropBehavior, OldRows, TableEditor, edit_table, unused_name};
use crate::catalog::reconcile::keeps_keys;
use crate::catalog::{Action, Commented, ForeignKey, Schema, Table};
use crate::error::{Error, Result};
use crate::plan::bind::write::positions_of;
use crate::statements::context::Context;
use crate::statements::views;
use crate::syntax::carried;
use crate::syntax::names::{at_name, qualify};
use crate::syntax::parse::{at, refuse};
use crate::txn::Txn;
use crate::value::{FieldId, same_name};

/// The positions of the columns of a key or an index.
fn key_columns(table: &Table, names: Vec<&Ident>) -> Result<Vec<usize>> {
    let positions = positions_of(table, names)?;
    for field in positions.iter().map(|&i| &table.schema.fields[i]) {
        require_indexable(&format!("\"{}\"", field.name), &field.ty)?;
    }
    Ok(positions)
}

/// The names of the columns of a key or an index.
/// An index serves both directions, so `ASC` and `DESC` make no difference to it.
pub(super) fn names_of(columns: &[IndexColumn]) -> Result<Vec<&Ident>> {
    let name = |column| match column {
        &IndexColumn {
            column: ast::OrderByExpr { expr: Expr::Identifier(ref name), .. },
            operator_class: None,
        } => Ok(name),
        other => {
            Err(Error::unsupported(format!("a key or a search index takes columns, not {other}")))
        }
    };
    columns.iter().filter(|column| !carried::is_included(column)).map(name).collect()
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

fn action(written: Option<ReferentialAction>) -> Action {
    match written {
        None | Some(ReferentialAction::NoAction) => Action::None,
        Some(ReferentialAction::Restrict) => Action::Restrict,
        Some(ReferentialAction::Cascade) => Action::Cascade,
        Some(ReferentialAction::SetNull) => Action::SetNull,
        Some(ReferentialAction::SetDefault) => Action::SetDefault,
    }
}

/// The column lists whose values are unique in `table`.
pub(super) fn unique_lists(table: &Table) -> impl Iterator<Item = Vec<FieldId>> {
    let indexes =
        table.indexes.iter().filter(|index| index.unique).map(|index| index.fields.clone());
    (!table.schema.has_row_id()).then(|| table.schema.key_ids()).into_iter().chain(indexes)
}

/// `SET CONSTRAINTS`. Only a foreign key can wait for the commit.
pub(super) fn set_deferred(
    cx: &Context<'_>,
    txn: &mut Txn,
    written: &[ast::ObjectName],
    deferred: bool,
) -> Result<()> {
    let (catalog, mut names) = (cx.reader.catalog(), Vec::new());
    for written in written {
        let name = qualify(written)?.name;
        let known = || catalog.tables().flat_map(|table| table.constraint_names());
        if !known().any(|other| same_name(other, name)) {
            let missing = format!("constraint \"{name}\" not found");
            return Err(at_name(written)(Error::unknown_name(missing, name, known())));
        }
        let mut keys = catalog.tables().flat_map(|table| &table.foreign_keys);
        if deferred && !keys.any(|key| key.deferrable && same_name(&key.name, name)) {
            return Err(at_name(written)(Error::wrong_object_type(format!(
                "constraint \"{name}\" is not deferrable; only a DEFERRABLE foreign key is"
            ))));
        }
        names.push(name);
    }
    txn.home.set_deferred(&names, deferred, &|| cx.check())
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
        let name = |&i: &usize| self.table.schema.fields[i].name.clone();
        self.name_after(given, &Vec::from_iter(columns.iter().map(name)), suffix)
    }

    /// Like [`constraint_name`](Self::constraint_name), given the words that follow the table's name
    /// in a generated one.
    pub fn name_after(
        &self,
        given: Option<&Ident>,
        words: &[String],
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
                let columns: String = words.iter().map(|word| format!("{word}_")).collect();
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
                let included =
                    IndexDefinition::new(None, IndexKind::Constraint, &key.columns)?.included;
                positions_of(&self.table, &included)?;
                self.add_primary_key(key.name.as_ref(), names_of(&key.columns)?)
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
                        (is_deferred(unique.characteristics)?, "INITIALLY DEFERRED"),
                    ],
                )?;
                self.add_index(IndexDefinition {
                    nulls_are_equal: unique.nulls_distinct == ast::NullsDistinctOption::NotDistinct,
                    ..IndexDefinition::new(
                        unique.name.as_ref(),
                        IndexKind::Constraint,
                        &unique.columns,
                    )?
                })
            }
            TableConstraint::ForeignKey(key) => self.add_foreign_key(key, OldRows::Checked),
            TableConstraint::Check(check) => self.add_check(check, OldRows::Checked),
            other => Err(Error::unsupported(format!("the constraint {other} is not supported"))),
        }
    }

    /// `ADD … NOT VALID`.
    pub fn add_unchecked(&mut self, constraint: &TableConstraint) -> Result<()> {
        match constraint {
            TableConstraint::ForeignKey(key) => self.add_foreign_key(key, OldRows::Unchecked),
            TableConstraint::Check(check) => self.add_check(check, OldRows::Unchecked),
            _ => Err(Error::unsupported("only a CHECK or a foreign key can be NOT VALID")),
        }
    }

    pub fn validate_constraint(&mut self, name: &Ident) -> Result<()> {
        self.require_constraint(name)?;
        let (table, is_named) = (self.table.clone(), |other: &str| same_name(other, &name.value));
        if let Some(at) = table.foreign_keys.iter().position(|key| is_named(&key.name)) {
            self.edit(|table| table.foreign_keys[at].not_valid = false)?;
            let key = &self.table.foreign_keys[at];
            return self.txn.home.check_foreign_key(&self.table, key, &|| self.cx.check());
        }
        let Some(at) = table.checks.iter().position(|check| is_named(&check.name)) else {
            let problem = format!("constraint \"{}\" is no CHECK and no foreign key", name.value);
            return Err(Error::wrong_object_type(problem));
        };
        self.edit(|table| table.checks[at].not_valid = false)?;
        self.run_checks()
    }

    pub fn add_primary_key(&mut self, name: Option<&Ident>, columns: Vec<&Ident>) -> Result<()> {
        if !self.table.schema.has_row_id() {
            return Err(Error::invalid(format!(
                "\"{}\" has a primary key already",
                self.table.name
            )));
        }
        let mut schema = Schema::clone(&self.table.schema);
        schema.key =
            key_columns(&self.table, columns)?.iter().map(|position| position - 1).collect();
        schema.fields.remove(0);
        schema.key.clone().into_iter().for_each(|i| schema.fields[i].nullable = false);
        let name = self.constraint_name(name, &[], "pkey")?;
        self.edit(|table| table.key_name = name)?;
        self.rewrite(schema, &mut |_, mut columns| Ok(columns.split_off(1)))
    }

    fn drop_primary_key(&mut self) -> Result<()> {
        let Schema { next_field, hidden, .. } = *self.table.schema;
        let mut schema = Schema { next_field, hidden, ..Schema::keyless() };
        schema.fields.extend(self.table.schema.fields.iter().cloned());
        self.edit(|table| table.key_name.clear())?;
        let table = self.table.clone();
        self.rewrite(schema, &mut |txn, mut columns| {
            let ids = (0..columns[0].len())
                .map(|_| txn.home.next_key(&table))
                .collect::<Result<Vec<_>>>()?;
            columns.insert(0, Arc::new(Int64Array::from(ids)));
            Ok(columns)
        })
    }

    fn add_foreign_key(
        &mut self,
        key: &ast::ForeignKeyConstraint,
        old_rows: OldRows,
    ) -> Result<()> {
        use ast::ConstraintReferenceMatchKind::{Full, Partial};
        refuse(
            "a foreign key",
            &[
                (key.match_kind == Some(Partial), "MATCH PARTIAL"),
                (key.index_name.is_some(), "an index name"),
            ],
        )?;
        let parent = self.now().table(&key.foreign_table)?.clone();
        parent.require_no_query("be referred to")?;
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
        let deferred = is_deferred(key.characteristics)?;
        let key = ForeignKey {
            name: self.constraint_name(key.name.as_ref(), &columns, "fkey")?,
            fields: paired.map(|i| self.table.schema.fields[columns[i]].id).collect(),
            parent: parent.id,
            parent_fields,
            on_delete: action(key.on_delete),
            on_update: action(key.on_update),
            deferred,
            deferrable: deferred || key.characteristics.is_some_and(|c| c.deferrable == Some(true)),
            match_full: key.match_kind == Some(Full),
            not_valid: old_rows == OldRows::Unchecked,
        };
        let sets = |action| matches!(action, Action::SetNull | Action::SetDefault);
        let changes_row =
            sets(key.on_delete) || sets(key.on_update) || key.on_update == Action::Cascade;
        let is_generated = columns.iter().any(|&position| self.table.is_generated(position));
        refuse(
            "a foreign key",
            &[(changes_row && is_generated, "an action that sets a generated column")],
        )?;
        self.edit(|table| table.foreign_keys.push(key.clone()))?;
        self.check_foreign_key_types()?;
        if key.not_valid {
            let parent = self.txn.catalog().table_by_id(key.parent)?.clone();
            self.txn.home.all_rows(&self.table, "foreign keys")?;
            return self.txn.home.all_rows(&parent, "foreign keys").map(drop);
        }
        self.txn.home.check_foreign_key(&self.table, &key, &|| self.cx.check())
    }

    /// Fails if a foreign key from or to the table joins columns whose values do not compare as keys.
    pub fn check_foreign_key_types(&self) -> Result<()> {
        let catalog = self.txn.catalog();
        let own = self.table.foreign_keys.iter().map(|key| (&self.table, key));
        for (child, key) in own.chain(catalog.references_to(self.table.id)) {
            let theirs = catalog.table_by_id(key.parent)?.fields(&key.parent_fields)?;
            for (from, to) in child.fields(&key.fields)?.iter().zip(&theirs) {
                let [a, b] =
                    [&from.ty, &to.ty].map(|ty| if ty.is_opaque() { ty } else { ty.base() });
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
            table.foreign_keys.retain(|key| stays(&key.name));
        })?;
        self.drop_indexes(&|index| !(is_foreign_key || stays(&index.name)))?;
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
        self.drop_indexes(&|index| same_name(&index.name, name))?;
        let unique: Vec<_> = unique_lists(&self.table).collect();
        self.drop_foreign_keys_to(&|key| !unique.contains(&key.parent_fields), behavior)
    }

    pub fn rename_constraint(&mut self, name: &Ident, to: &Ident) -> Result<()> {
        self.require_constraint(name)?;
        let to = self.constraint_name(Some(to), &[], "key")?;
        let is_foreign_key = self.has_foreign_key(name);
        for old in self.table.constraint_names().filter(|old| same_name(old, &name.value)) {
            let (id, comments) = (self.table.id, &mut self.txn.catalog_mut().comments);
            for part in [Commented::Constraint, Commented::Index] {
                comments.rename(part(id, old.into()), part(id, to.clone()));
            }
        }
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
