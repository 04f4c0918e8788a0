//! The `FROM` of a query. SQLite joins strictly from left to right, and a comma is a join like any other.

use sqlparser::ast::{Ident, Join, JoinConstraint, JoinOperator as J, TableFactor, TableWithJoins};

use super::Translator;
use super::compare::comparison;
use super::scope::{Relation, Source};
use super::term::refusal;
use crate::error::{Error, Result};
use crate::syntax::names::last_part;
use crate::syntax::tree::{self, quote};
use crate::value::same_name;

impl Translator<'_> {
    /// Adds the tables of `from` to the innermost scope.
    pub(super) fn tables(&mut self, from: &[TableWithJoins]) -> Result<String> {
        let mut sql = String::new();
        for item in from {
            if !sql.is_empty() {
                sql += " CROSS JOIN ";
            }
            sql += &self.table(&item.relation)?;
            for join in &item.joins {
                sql += &self.join(join)?;
            }
        }
        Ok(sql)
    }

    fn table(&mut self, factor: &TableFactor) -> Result<String> {
        let (sql, alias, relation) = match factor {
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return Ok(format!("({})", self.tables(std::slice::from_ref(table_with_joins))?));
            }
            TableFactor::Derived { lateral: false, subquery, alias, sample: None }
                if alias.as_ref().is_none_or(|alias| alias.columns.is_empty()) =>
            {
                // It cannot see the tables beside it.
                let beside = std::mem::take(self.scope()?);
                let query = self.query(subquery)?;
                *self.scope()? = beside;
                self.unnamed += usize::from(alias.is_none());
                let unnamed = || format!("subquery_{}", self.unnamed);
                let alias = alias.as_ref().map_or_else(unnamed, |alias| alias.name.value.clone());
                let relation = Relation { columns: query.columns, ..Relation::default() };
                (format!("({}) AS {}", query.sql, quote(&alias)), alias, relation)
            }
            _ => {
                let (name, alias) = tree::plain_table(factor).ok_or_else(|| refusal(factor))?;
                let own = &last_part(name).ok_or_else(|| refusal(factor))?.value;
                let mut common = self.common_tables.iter().rev().filter(|_| name.0.len() == 1);
                let relation = match common.find(|table| same_name(&table.name, own)) {
                    Some(table) => {
                        Relation { columns: table.columns.clone(), ..Relation::default() }
                    }
                    None => (self.lookup)(name)?,
                };
                let parts = name.0.iter().filter_map(|part| Some(quote(&part.as_ident()?.value)));
                let mut sql = parts.collect::<Vec<_>>().join(".");
                if let Some(alias) = alias {
                    sql += &format!(" AS {}", quote(&alias.value));
                }
                (sql, alias.map_or(own, |alias| &alias.value).clone(), relation)
            }
        };
        self.scope()?.sources.push(Source::new(&alias, relation));
        Ok(sql)
    }

    fn join(&mut self, join: &Join) -> Result<String> {
        let (words, constraint) = match &join.join_operator {
            J::Join(on) | J::Inner(on) | J::CrossJoin(on) => ("JOIN", on),
            J::Left(on) | J::LeftOuter(on) => ("LEFT JOIN", on),
            J::Right(on @ JoinConstraint::On(_)) | J::RightOuter(on @ JoinConstraint::On(_)) => {
                ("RIGHT JOIN", on)
            }
            J::FullOuter(on @ JoinConstraint::On(_)) => ("FULL JOIN", on),
            _ => return Err(refusal(join.to_string().trim())),
        };
        let first_new = self.scope()?.sources.len();
        let table = self.table(&join.relation)?;
        let (left, right) = self.scope()?.sources.split_at(first_new);
        let shared: Vec<String> = match constraint {
            JoinConstraint::On(on) => {
                return Ok(format!(" {words} {table} ON {}", self.condition(on)?));
            }
            JoinConstraint::None => Vec::new(),
            JoinConstraint::Using(names) => {
                names.iter().filter_map(last_part).map(|name: &Ident| name.value.clone()).collect()
            }
            JoinConstraint::Natural => {
                let columns = right.iter().flat_map(|source| &source.relation.columns);
                let names = columns.map(|column| column.name.clone());
                names.filter(|name| left.iter().any(|source| source.find(name).is_some())).collect()
            }
        };
        Ok(format!(" {words} {table} ON {}", self.using(first_new, shared)?))
    }

    /// The condition that `USING (names)` stands for. From here on each name means the left column.
    fn using(&mut self, first_new: usize, names: Vec<String>) -> Result<String> {
        let (left, right) = self.scope()?.sources.split_at_mut(first_new);
        let mut conditions = Vec::new();
        for name in names {
            let column = |sources: &[Source]| {
                let found =
                    sources.iter().find_map(|source| Some(source.term(source.find(&name)?)));
                found.ok_or_else(|| {
                    Error::not_found(format!("column \"{name}\" of USING not found"))
                })
            };
            conditions.push(comparison(&column(left)?, "=", &column(right)?)?.sql);
            right.iter_mut().for_each(|source| source.hidden.push(name.clone()));
        }
        Ok(if conditions.is_empty() { "true".into() } else { conditions.join(" AND ") })
    }
}
