//! `CREATE INDEX … USING fts`, `hnsw` or `ivf_pq`, and their options.

use std::collections::HashSet;

use sqlparser::ast::{self, BinaryOperator, Expr, Ident};

use super::TableEditor;
use super::constraints::names_of;
use crate::catalog::{Index, Method, Metric, Search};
use crate::error::{Error, Result};
use crate::plan::bind::write::positions_of;
use crate::statements::settings::{choice, count};
use crate::syntax::parse::{at, refuse};
use crate::syntax::tree::option_value;
use crate::table::search::Analyzer;

const METRICS: [(&str, Metric); 3] =
    [("l2", Metric::L2), ("cosine", Metric::Cosine), ("dot", Metric::Dot)];

fn set_option(search: &mut Search, name: &str, value: &str) -> Result<()> {
    match name {
        "stemmer" => {
            search.stemmer = value.to_lowercase();
            Analyzer::new(&search.stemmer)?;
        }
        "metric" => search.set_metric(choice(value, &METRICS)?),
        "m" => search.m = count(value, 4..=128)? as u32,
        "ef_construction" => search.ef_construction = count(value, 8..=4096)? as u32,
        "lists" => search.lists = count(value, 1..=65_536)? as u32,
        _ => search.subvectors = count(value, 1..=65_536)? as u32,
    }
    Ok(())
}

impl TableEditor<'_> {
    pub fn add_search_index(
        &mut self,
        name: Option<&Ident>,
        method: &str,
        create: &ast::CreateIndex,
    ) -> Result<()> {
        let method = Method::from_str_name(&method.to_uppercase()).ok_or_else(|| {
            Error::unsupported(format!("CREATE INDEX does not support USING {method}; there are btree, fts, hnsw and ivf_pq"))
        })?;
        let what = format!("USING {}", method.name());
        refuse(
            &what,
            &[
                (create.unique, "UNIQUE"),
                (create.predicate.is_some(), "WHERE"),
                (!create.include.is_empty(), "INCLUDE"),
                (create.nulls_distinct == Some(false), "NULLS NOT DISTINCT"),
                (create.columns.len() > 1, "several columns; index each apart"),
                (
                    create.columns.iter().any(|column| column.column.options != Default::default()),
                    "an order",
                ),
            ],
        )?;
        let mut search =
            Search { method: method.into(), id: self.txn.allocate_id()?, ..Search::default() };
        if method == Method::Hnsw {
            (search.m, search.ef_construction) = (16, 100);
        }
        let mut given = HashSet::new();
        for option in &create.with {
            let (name, value) = match option {
                Expr::BinaryOp { left, op: BinaryOperator::Eq, right }
                    if let Expr::Identifier(name) = &**left =>
                {
                    (name, right)
                }
                other => {
                    return Err(Error::syntax(format!(
                        "an option is written name = value, not {other}"
                    )));
                }
            };
            let (option, known) = (name.value.to_lowercase(), method.options());
            if !known.contains(&option.as_str()) {
                return Err(at(name)(Error::unsupported(format!(
                    "{what} has no option {name}; it has {}",
                    known.join(", ")
                ))));
            }
            if !given.insert(option.clone()) {
                return Err(at(name)(Error::syntax(format!("{option} is given twice"))));
            }
            let set = set_option(&mut search, &option, &option_value(value)?);
            set.map_err(|error| at(name)(error.context(format!("invalid value for {option}"))))?;
        }
        let positions = positions_of(&self.table, names_of(&create.columns)?)?;
        let field = &self.table.schema.fields
            [*positions.first().ok_or_else(|| Error::syntax("an index needs a column"))?];
        search.require_suits(field)?;
        if let Some(other) = self
            .table
            .search_indexes()
            .find(|other| other.field.id == field.id && other.search.stemmer != search.stemmer)
        {
            return Err(Error::invalid(format!(
                "index \"{}\" stems \"{}\" in another way; drop it first",
                other.name, field.name
            )));
        }
        let (fields, name) = (vec![field.id], self.constraint_name(name, &positions, "idx")?);
        self.edit(|table| {
            table.indexes.push(Index { name, fields, search: Some(search), ..Index::default() })
        })
    }
}
