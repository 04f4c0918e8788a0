//! What the names in an expression mean.

use sqlparser::ast::{Expr, Ident};

use super::Translator;
use super::term::{Affinity, Collation, Column, Term};
use crate::catalog::ObjectId;
use crate::error::{Error, Result};
use crate::syntax::tree::quote;
use crate::value::{Field, Value, same_name};

const ROW_ID_NAMES: [&str; 3] = ["rowid", "_rowid_", "oid"];

/// A table, a view or a subquery.
#[derive(Clone, Default)]
pub(crate) struct Relation {
    pub columns: Vec<Column>,
    /// Which table it is, if it is one.
    pub table: Option<ObjectId>,
    /// The columns that a write can give values.
    pub given: Vec<Field>,
    /// The position of the `INTEGER PRIMARY KEY`, which is SQLite's `rowid`.
    pub row_id: Option<usize>,
}

/// A relation as an expression sees it.
#[derive(Clone)]
pub(crate) struct Source {
    name: String,
    pub(super) relation: Relation,
    role: Role,
    /// The columns that need the name before them, and that `*` leaves out.
    pub(super) hidden: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// It is read by a query or written by a statement.
    Relation,
    /// The expression is part of it, and so has no name before its columns.
    OwnTable,
    /// `old` or `new`. Its values have no affinity, but for its `rowid`.
    TriggerRow,
    /// `excluded`. Its values have no affinity and no collation.
    ExcludedRow,
}

#[derive(Default)]
pub(super) struct Scope {
    pub sources: Vec<Source>,
    /// The select list's aliases, which every later clause can use.
    pub aliases: Vec<(String, Term)>,
}

pub(super) struct CommonTable {
    pub name: String,
    pub columns: Vec<Column>,
}

impl Source {
    pub(super) fn new(name: &str, relation: Relation) -> Self {
        Self { name: name.into(), relation, role: Role::Relation, hidden: Vec::new() }
    }

    /// The table that a check, a default or an index belongs to.
    pub fn own_table(name: &str, relation: Relation) -> Self {
        Self { role: Role::OwnTable, ..Self::new(name, relation) }
    }

    /// A trigger's `old` or `new`.
    pub fn trigger_row(name: &str, relation: Relation) -> Self {
        Self::row(name, relation, Role::TriggerRow)
    }

    /// The row that an `ON CONFLICT DO UPDATE` was to insert.
    pub(super) fn excluded_row(relation: Relation) -> Self {
        Self::row("excluded", relation, Role::ExcludedRow)
    }

    /// One whose columns all need its name before them.
    fn row(name: &str, relation: Relation, role: Role) -> Self {
        let columns = relation.columns.iter().map(|column| column.name.clone());
        let hidden = columns.chain(ROW_ID_NAMES.map(String::from)).collect();
        Self { hidden, role, ..Self::new(name, relation) }
    }

    pub(super) fn is_called(&self, name: &str) -> bool {
        same_name(&self.name, name)
    }

    pub(super) fn term(&self, column: &Column) -> Term {
        let term = column.term(match self.role {
            Role::OwnTable => quote(&column.name),
            _ => format!("{}.{}", quote(&self.name), quote(&column.name)),
        });
        let row_id = self.relation.row_id.map(|at| &self.relation.columns[at].name);
        match self.role {
            Role::TriggerRow if row_id != Some(&column.name) => {
                Term { affinity: Affinity::None, ..term }
            }
            Role::ExcludedRow => {
                Term { affinity: Affinity::None, collation: Collation::Unset, ..term }
            }
            _ => term,
        }
    }

    pub(super) fn find(&self, name: &str) -> Option<&Column> {
        self.relation.columns.iter().find(|column| same_name(&column.name, name))
    }

    pub(super) fn shows(&self, name: &str) -> bool {
        !self.hidden.iter().any(|hidden| same_name(hidden, name))
    }

    fn is_row_id(&self, name: &str) -> bool {
        ROW_ID_NAMES.iter().any(|known| same_name(known, name)) && self.find(name).is_none()
    }
}

/// The table and the column that `expr` names, if it is a name.
pub(super) fn name_in(expr: &Expr) -> Option<(Option<&Ident>, &Ident)> {
    match expr {
        Expr::Identifier(name) => Some((None, name)),
        Expr::CompoundIdentifier(parts) => Some((parts.iter().nth_back(1), parts.last()?)),
        _ => None,
    }
}

impl Scope {
    fn candidates(&self, table: Option<&Ident>, name: &str) -> impl Iterator<Item = &Source> {
        self.sources.iter().filter(move |source| match table {
            Some(table) => source.is_called(&table.value),
            None => source.shows(name),
        })
    }
}

impl Translator<'_> {
    pub(super) fn scope(&mut self) -> Result<&mut Scope> {
        self.scopes.last_mut().ok_or_else(|| Error::internal("the translator has no scope"))
    }

    /// What a name means, and how that spells its own name.
    pub(super) fn resolve(&self, table: Option<&Ident>, name: &Ident) -> Result<(Term, String)> {
        let wanted = name.value.as_str();
        for scope in self.scopes.iter().rev() {
            let mut found = scope.candidates(table, wanted).filter_map(|source| {
                let row_id = source.relation.row_id.filter(|_| source.is_row_id(wanted));
                let column =
                    source.find(wanted).or(row_id.map(|at| &source.relation.columns[at]))?;
                Some((source.term(column), column.name.clone()))
            });
            match (found.next(), found.next()) {
                (Some(only), None) => return Ok(only),
                (Some(_), Some(_)) => {
                    return Err(Error::ambiguous_column(format!(
                        "column \"{wanted}\" is ambiguous"
                    )));
                }
                _ => {}
            }
            let mut aliases = scope.aliases.iter().filter(|_| table.is_none());
            if let Some((alias, term)) = aliases.find(|(alias, _)| same_name(alias, wanted)) {
                return Ok((term.clone(), alias.clone()));
            }
            if scope.candidates(table, wanted).any(|source| source.is_row_id(wanted)) {
                return Err(Error::unsupported(format!(
                    "SQLite's {wanted} has no translation in a table without an INTEGER PRIMARY KEY"
                )));
            }
        }
        // SQLite takes a name in double quotes that it cannot find for a string.
        if table.is_none() && name.quote_style == Some('"') {
            return Ok((Term::of(Value::Text(wanted.into())), format!("\"{wanted}\"")));
        }
        Err(Error::not_found(format!("column \"{wanted}\" not found")))
    }

    /// The table whose `rowid` is `expr`, if it has no column for that.
    pub(super) fn hidden_row_id(&self, expr: &Expr) -> Option<ObjectId> {
        let (table, name) = name_in(expr)?;
        let scopes = self.scopes.iter().rev();
        let source = scopes.flat_map(|scope| scope.candidates(table, &name.value)).next()?;
        let is_hidden = source.is_row_id(&name.value) && source.relation.row_id.is_none();
        source.relation.table.filter(|_| is_hidden)
    }
}
