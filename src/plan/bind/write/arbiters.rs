//! Which keys and unique indexes the target of an `ON CONFLICT` names.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, Operator};
use sqlparser::ast::{self, ConflictTarget};

use super::positions_of;
use crate::catalog::{Index, Table};
use crate::error::{Error, Result};
use crate::functions::cast::zone::binding_in;
use crate::plan::bind::indexes::scope_of;
use crate::plan::bind::{Binder, opaque, typing};
use crate::plan::node;
use crate::syntax::names::qualify;
use crate::syntax::{carried, parse, tree};
use crate::value::{Field, same_name};

impl Binder<'_> {
    /// The key and the unique indexes that `target` names, with their fields. No target names all.
    pub(super) fn arbiters(
        &mut self,
        table: &Table,
        target: Option<&ConflictTarget>,
    ) -> Result<Vec<(Index, Vec<Field>)>> {
        let key = (!table.schema.has_row_id()).then(|| Index {
            name: table.key_name.clone(),
            fields: table.schema.key_ids(),
            ..Index::default()
        });
        let unique = table.indexes.iter().filter(|index| index.unique).cloned();
        let mut all: Vec<Index> = key.into_iter().chain(unique).collect();
        let written = match target {
            None => None,
            Some(ConflictTarget::OnConstraint(name))
                if let Some((list, condition)) = carried::conflict_target(name) =>
            {
                let parts = match parse::whole_expression(list)? {
                    ast::Expr::Tuple(parts) => parts,
                    only => vec![only],
                };
                let parts: Vec<_> = parts.iter().map(ToString::to_string).collect();
                if let Some(condition) = condition {
                    // Binding would not notice text that is left over after the expression.
                    parse::whole_expression(condition)?;
                }
                all = self.matching(table, all, &parts, condition)?;
                let condition = condition.map(|sql| format!(" WHERE {sql}")).unwrap_or_default();
                Some(format!(" ({}){condition}", parts.join(", ")))
            }
            Some(written @ ConflictTarget::OnConstraint(name)) => {
                let name = qualify(name)?;
                all.retain(|index| same_name(&index.name, name.name));
                Some(written.to_string())
            }
            Some(written @ ConflictTarget::Columns(names)) => {
                let positions = positions_of(table, names)?;
                let quoted = |&i: &usize| tree::quote(&table.schema.fields[i].name);
                let parts: Vec<_> = positions.iter().map(quoted).collect();
                all = self.matching(table, all, &parts, None)?;
                Some(written.to_string())
            }
        };
        if let (Some(target), []) = (written, &all[..]) {
            return Err(Error::no_such_key(format!(
                "ON CONFLICT{target} matches no key or unique constraint of \"{}\"",
                table.name
            )));
        }
        all.into_iter().map(|index| table.fields(&index.fields).map(|own| (index, own))).collect()
    }

    /// Those of `indexes` that are on `parts`, in any order, and have all rows that meet `condition`.
    fn matching(
        &mut self,
        table: &Table,
        indexes: Vec<Index>,
        parts: &[String],
        condition: Option<&str>,
    ) -> Result<Vec<Index>> {
        let column = |field: &Field| {
            (field.id, node::reference(self.names.column(&field.name), &Arc::new(field.to_arrow())))
        };
        let columns: Vec<_> = table.schema.fields.iter().map(column).collect();
        let mut bind =
            |sql: &str| binding_in(None, || self.stored_expr(sql, scope_of(table, &columns)));
        let wanted = parts.iter().map(|sql| bind(sql)).collect::<Result<Vec<_>>>()?;
        let conditions = match condition {
            Some(sql) => node::split(Operator::And, typing::condition(bind(sql)?, "WHERE")?),
            None => Vec::new(),
        };
        // A target need not repeat the collation of its index.
        let is_same = |own: &Expr, wanted: &Expr| {
            own == wanted || opaque::folded(wanted.clone()).is_ok_and(|folded| folded == *own)
        };
        let mut found = Vec::new();
        for index in indexes {
            let bound = self.bind_index(table, &index, &columns)?;
            let own = || bound.parts.iter().map(|part| &part.value);
            if own().all(|own| wanted.iter().any(|wanted| is_same(own, wanted)))
                && wanted.iter().all(|wanted| own().any(|own| is_same(own, wanted)))
                && bound.covers(&conditions)
            {
                found.push(index);
            }
        }
        Ok(found)
    }
}
