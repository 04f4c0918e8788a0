//! Translates SQLite's expressions and queries into Silt's SQL that gives the same answers.
//!
//! The same text often means something else here. In SQLite `7 / 0` is null, `'7' + 1` is 8, `||`
//! binds tighter than `*`, nulls sort first, and `substr(s, -4)` counts from the end. So nothing is
//! passed through: the translator works out what each expression holds ([`term`]), writes SQL for
//! exactly that, and refuses by name whatever it does not know.
//!
//! ```text
//! total / count               (total / NULLIF(count, 0))
//! active = 1                  (active = true)                       active is a BOOLEAN
//! code = 1                    (code = '1')                          code is a TEXT
//! substr(card, -4)            silt_internal.sqlite_substr(card, -4)
//! ```

mod aggregates;
mod calls;
mod compare;
mod expr;
mod from;
mod operators;
mod query;
mod scope;
mod term;
mod times;
mod triggers;

use sqlparser::ast::{Expr, ObjectName, Query};

use self::scope::{CommonTable, Scope};
pub(super) use self::scope::{Relation, Source};
pub(super) use self::term::{Affinity, Collation, Column, Kind, Spelling, Term};
use crate::error::Result;
use crate::syntax::parse;
use crate::value::Type;

/// Finds a table or a view by its name.
pub(super) type Lookup<'a> = &'a dyn Fn(&ObjectName) -> Result<Relation>;

pub(super) struct Translator<'a> {
    lookup: Lookup<'a>,
    /// The outermost query's comes first.
    scopes: Vec<Scope>,
    common_tables: Vec<CommonTable>,
    /// How many expressions enclose the one that is being translated.
    depth: usize,
    /// How many subqueries in `FROM` have been given a name.
    unnamed: usize,
}

/// Puts a translation in the place of `expr`.
pub(super) fn replace(expr: &mut Expr, sql: Result<String>) -> Result<()> {
    let sql = sql?;
    *expr = parse::with_stack_for(&sql, || parse::expression(&sql))?;
    Ok(())
}

pub(super) fn replace_query(query: &mut Query, sql: &str) -> Result<()> {
    *query = parse::with_stack_for(sql, || parse::query(sql))?;
    Ok(())
}

impl<'a> Translator<'a> {
    /// For expressions that may name the columns of `sources`.
    pub fn new(lookup: Lookup<'a>, sources: Vec<Source>) -> Self {
        let scopes = vec![Scope { sources, ..Scope::default() }];
        Self { lookup, scopes, common_tables: Vec::new(), depth: 0, unnamed: 0 }
    }

    /// The query of a view, and its columns under SQLite's names for them.
    pub fn view(&mut self, query: &Query) -> Result<(String, Vec<Column>)> {
        self.query(query).map(|query| (query.sql, query.columns))
    }

    /// `expr` as the condition of a check or of a partial index.
    pub fn condition(&mut self, expr: &Expr) -> Result<String> {
        self.expr(expr)?.as_condition()
    }

    /// `expr` as the key of an index.
    pub fn key(&mut self, expr: &Expr) -> Result<String> {
        Ok(self.expr(expr)?.sql)
    }

    /// What `expr` gives.
    pub fn kind(&mut self, expr: &Expr) -> Result<Kind> {
        Ok(self.expr(expr)?.kind)
    }

    /// `expr` as a value for a column of type `ty`.
    pub fn stored(&mut self, expr: &Expr, ty: &Type) -> Result<String> {
        self.expr(expr)?.as_stored(ty)
    }
}
