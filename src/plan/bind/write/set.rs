//! The `SET` of an `UPDATE`, an upsert or a `MERGE`.

use datafusion::logical_expr::Expr;
use sqlparser::ast::{self, AssignmentTarget};

use super::{column_name, positions_of, require_writable};
use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::plan::bind::scope::Scope;
use crate::plan::bind::{Binder, access, typing};
use crate::plan::statement::{Assignments, Cell};
use crate::plan::{node, shared};
use crate::syntax::dialect::ASSIGN_ELEMENT;
use crate::syntax::tree;
use crate::value::{Field, Type, same_name};

impl Binder<'_> {
    /// `SET a = …, (b, c) = (…, DEFAULT), d[1] = …`, with the columns of `scope` in reach. Those of
    /// `table` come first there.
    pub(super) fn assignments(
        &mut self,
        table: &Table,
        written: &[ast::Assignment],
        scope: Scope,
        outputs: &mut Vec<Expr>,
    ) -> Result<Assignments> {
        let (cells, _) = self.scalar_in(scope, "SET", |binder| {
            // The columns so far, and among them those of which only elements are set.
            let (mut names, mut edited, mut cells) = (Vec::new(), Vec::new(), Assignments::new());
            for ast::Assignment { target, value } in written {
                let own = match target {
                    AssignmentTarget::ColumnName(name) => std::slice::from_ref(name),
                    AssignmentTarget::Tuple(names) => names,
                };
                let own = own.iter().map(column_name).collect::<Result<Vec<_>>>()?;
                let positions = positions_of(table, own.iter().copied())?;
                let fields: Vec<_> =
                    positions.iter().map(|&position| &table.schema.fields[position]).collect();
                let new = match (target, element_assignment(value)) {
                    (AssignmentTarget::Tuple(_), _) => binder.row_cells(value, &fields, outputs)?,
                    (_, None) => vec![binder.cell(value, fields[0], outputs)?],
                    (_, Some(args)) => {
                        if let Some(&(_, output)) =
                            edited.iter().find(|(position, _)| *position == positions[0])
                        {
                            outputs[output] = binder.with_element(
                                std::mem::take(&mut outputs[output]),
                                &fields[0].ty,
                                &args,
                            )?;
                            continue;
                        }
                        let old = binder.old_value(fields[0])?;
                        edited.push((positions[0], outputs.len()));
                        vec![computed(binder.with_element(old, &fields[0].ty, &args)?, outputs)]
                    }
                };
                names.extend(own);
                cells.extend(positions.into_iter().zip(new));
            }
            positions_of(table, names)?;
            Ok(cells)
        })?;
        let mut given = cells.iter().filter(|(_, cell)| !matches!(cell, Cell::Default));
        given.try_for_each(|(position, _)| require_writable(table, *position))?;
        Ok(cells)
    }

    /// The value for each of `fields` in `SET (a, b) = row`.
    fn row_cells(
        &mut self,
        row: &ast::Expr,
        fields: &[&Field],
        outputs: &mut Vec<Expr>,
    ) -> Result<Vec<Cell>> {
        let values = match row {
            ast::Expr::Subquery(query) => {
                let values = self.row_of_query(query, fields.len())?;
                return Ok(values.into_iter().map(|value| computed(value, outputs)).collect());
            }
            ast::Expr::Tuple(values) => values.iter().collect(),
            ast::Expr::Nested(only) => vec![&**only],
            call => tree::plain_call(call)
                .filter(|(name, _)| name == "row")
                .map_or(Vec::new(), |(_, args)| args),
        };
        if values.len() != fields.len() {
            return Err(wrong_width());
        }
        values
            .into_iter()
            .zip(fields)
            .map(|(value, field)| self.cell(value, field, outputs))
            .collect()
    }

    /// Each column of the only row of `query`, or nulls if it has none.
    fn row_of_query(&mut self, query: &ast::Query, width: usize) -> Result<Vec<Expr>> {
        let plan = self.query(query)?.plan;
        if plan.schema().fields().len() != width {
            return Err(wrong_width());
        }
        let only = |binder: &mut Self, plan, value| {
            let plan =
                node::project(plan, vec![node::named(value, &binder.names.column("value"))])?;
            binder.scalar_subquery(plan)
        };
        // A subquery for each column is quicker, but two runs of this one could give two rows.
        if shared::varies(&plan)? {
            let row = access::row(node::references(&plan))?;
            let fields = access::fields(&only(self, plan, row)?)?;
            return Ok(fields.into_iter().map(|(_, value)| value).collect());
        }
        let mut plans = vec![plan];
        for _ in 1..width {
            plans.push(self.query(query)?.plan);
        }
        let column = |(position, plan): (usize, _)| {
            let value = node::references(&plan).swap_remove(position);
            only(self, plan, value)
        };
        plans.into_iter().enumerate().map(column).collect()
    }

    fn old_value(&mut self, field: &Field) -> Result<Expr> {
        let mut columns = self.level()?.scope.columns.iter();
        let old = columns.find(|column| same_name(&column.name, &field.name));
        old.map(|column| column.expr.clone())
            .ok_or_else(|| Error::internal("a written column is not in reach"))
    }

    /// `whole`, of type `ty`, with the last of `args` at the subscripts that are the others.
    fn with_element(&mut self, whole: Expr, ty: &Type, args: &[&ast::Expr]) -> Result<Expr> {
        let (subscript, rest) = match args {
            [value] => {
                return self
                    .inlining(|binder| binder.expr(value))
                    .and_then(|value| assigned(value, ty));
            }
            [subscript, rest @ ..] => (self.inlining(|binder| binder.expr(subscript))?, rest),
            [] => return Err(Error::syntax("an element needs a value")),
        };
        let (element, subscript) = match ty {
            Type::List(element) => (&element.ty, typing::cast_as(subscript, &Type::BigInt)?),
            Type::Jsonb => (ty, typing::settle(subscript)),
            _ => return Err(Error::type_mismatch(format!("cannot assign to an element of {ty}"))),
        };
        let old = access::element(whole.clone(), subscript.clone())?;
        let new = self.with_element(old, element, rest)?;
        typing::coerce(node::call("with_element", vec![whole, subscript, new])?)
    }
}

/// `value` as a `ty`. Too long a text is left whole, for the column to refuse.
fn assigned(value: Expr, ty: &Type) -> Result<Expr> {
    typing::cast_as(value, if ty.is_text() { &Type::Text } else { ty })
}

/// The subscripts and the value, if `value` is what the parser made of `column[…] = …`.
fn element_assignment(value: &ast::Expr) -> Option<Vec<&ast::Expr>> {
    let is_it =
        matches!(value, ast::Expr::Function(call) if call.name.to_string() == ASSIGN_ELEMENT);
    is_it.then(|| tree::plain_call(value))?.map(|(_, args)| args)
}

fn computed(value: Expr, outputs: &mut Vec<Expr>) -> Cell {
    outputs.push(value);
    Cell::Column(outputs.len() - 1)
}

fn wrong_width() -> Error {
    Error::syntax("SET (a, b) = … needs a list or a query with a value for each column")
}
