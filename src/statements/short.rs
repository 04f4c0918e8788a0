//! The short path: finding rows by key, short key range or index, with no plan made per call.
//!
//! It takes only what it is sure of. Anything else, such as a value of another type than its
//! column's or a range that turns out long, goes to DataFusion, which also words every error.

use std::sync::Arc;

use sqlparser::ast::{self, BinaryOperator as Op, Expr, SelectItem};

use super::context::Context;
use super::expression::{Expression, Operand, column_in, inputs};
use super::output::Output;
use crate::catalog::Table;
use crate::catalog::key::{Key, KeyKind};
use crate::catalog::row::size_of_value;
use crate::error::Result;
use crate::syntax::tree;
use crate::table::Location;
use crate::table::{Access, Condition};
use crate::value::cast::{Cast, cast_value, parse_text};
use crate::value::{Field, FieldId, Type, Value};

/// Rows are held all at once, so more bytes than this are left to DataFusion, which streams.
pub(crate) const MAX_BYTES: usize = 16 << 20;

/// A `WHERE` clause that a key or an index can serve, or none: a small table is a short range.
pub(crate) struct Lookup {
    table: Arc<Table>,
    /// The fields that are read, with their positions, unless they are all.
    only: Option<(Vec<usize>, Vec<Field>)>,
    key: Vec<FieldId>,
    indexes: Vec<Vec<Field>>,
    /// Each on the column at some position. `IN` has several operands, and counts as `=`.
    comparisons: Vec<(usize, Op, Vec<Operand>)>,
    /// The rest of the clause, over the visible columns.
    others: Vec<Expression>,
    /// Whether the clause is just `=` on each column of the key, in order, and one shard has all rows.
    is_point: bool,
}

pub(crate) fn position(table: &Table, alias: &str, expr: &Expr) -> Option<usize> {
    Some(
        column_in(expr, table.columns().iter().map(|field| (Some(alias), field)))?
            + table.schema.visible().start,
    )
}

impl Lookup {
    pub fn plan(
        cx: &Context<'_>,
        table: &Arc<Table>,
        alias: &str,
        condition: Option<&Expr>,
    ) -> Option<Self> {
        if !cx.settings().short_path {
            return None;
        }
        let column = |expr: &Expr| position(table, alias, expr);
        let compare = |expr: &Expr| {
            Some(match expr {
                Expr::BinaryOp {
                    left,
                    op: op @ (Op::Eq | Op::Lt | Op::LtEq | Op::Gt | Op::GtEq),
                    right,
                } => match column(left) {
                    Some(left) => vec![(left, op.clone(), vec![Operand::of(right)?])],
                    None => vec![(column(right)?, mirrored(op), vec![Operand::of(left)?])],
                },
                Expr::InList { expr, list, negated: false } if list.len() <= 64 => {
                    vec![(
                        column(expr)?,
                        Op::Eq,
                        list.iter().map(Operand::of).collect::<Option<_>>()?,
                    )]
                }
                Expr::Between { expr, negated: false, low, high } => {
                    vec![
                        (column(expr)?, Op::GtEq, vec![Operand::of(low)?]),
                        (column(expr)?, Op::LtEq, vec![Operand::of(high)?]),
                    ]
                }
                _ => return None,
            })
        };
        let (mut comparisons, mut rest) = (Vec::new(), Vec::new());
        for conjunct in condition.into_iter().flat_map(tree::conjuncts) {
            compare(conjunct)
                .map_or_else(|| rest.push(conjunct), |found| comparisons.extend(found));
        }
        let (key, indexes) = (table.schema.key_ids(), table.indexed_fields().ok()?);
        let leads = |id: FieldId| key[0] == id || indexes.iter().any(|fields| fields[0].id == id);
        let is_served = comparisons.iter().any(|(i, ..)| leads(table.schema.fields[*i].id));
        if (condition.is_some() && !is_served) || rest.iter().any(|e| tree::has_subquery(e)) {
            return None;
        }
        // IS TRUE has the planner check that each is a condition.
        let condition = |expr: &Expr| Expr::IsTrue(Box::new(Expr::Nested(Box::new(expr.clone()))));
        let others: Vec<_> = rest
            .iter()
            .map(|expr| Expression::new(cx, &condition(expr), &inputs(&[(alias, table.columns())])))
            .collect();
        let fixed = comparisons
            .iter()
            .map(|(i, op, operands)| (*op == Op::Eq && operands.len() == 1).then_some(i));
        let is_point = fixed.eq(table.schema.key.iter().map(Some))
            && others.is_empty()
            && table.sharding.is_none();
        Some(Self { table: table.clone(), only: None, key, indexes, comparisons, others, is_point })
    }

    /// Lets it leave null the columns that are neither at `positions` nor needed to find the rows.
    fn needing(mut self, positions: Option<&[usize]>) -> Self {
        if let (Some(positions), []) = (positions, &self.others[..]) {
            let is_needed = |i: &usize| {
                positions.contains(i) || self.comparisons.iter().any(|(compared, ..)| compared == i)
            };
            let fields = self.table.schema.fields.iter().cloned().enumerate();
            self.only = Some(fields.filter(|(i, _)| is_needed(i)).unzip());
        }
        self
    }

    fn read(&self, location: Location<'_>) -> Result<Vec<Value>> {
        let all = &self.table.schema.fields;
        let Some((positions, fields)) = &self.only else { return location.values(all) };
        let mut row = vec![Value::Null; all.len()];
        positions.iter().zip(location.values(fields)?).for_each(|(&i, value)| row[i] = value);
        Ok(row)
    }

    /// Whether it can find only a few rows, unless an index repeats its values.
    pub fn is_narrow(&self) -> bool {
        let fixed = |id: FieldId| {
            self.comparisons
                .iter()
                .any(|(i, op, _)| *op == Op::Eq && self.table.schema.fields[*i].id == id)
        };
        self.key.iter().all(|&id| fixed(id))
            || self
                .table
                .indexes
                .iter()
                .any(|index| index.unique && index.fields.iter().all(|&id| fixed(id)))
    }

    fn run_point(&self, cx: &Context<'_>) -> Result<Option<Vec<Vec<Value>>>> {
        let mut key = Key::new();
        for (position, _, operands) in &self.comparisons {
            let ty = &self.table.schema.fields[*position].ty;
            let Some(value) = operands[0].value(cx.params).ok().and_then(|v| comparable(v, ty))
            else {
                return Ok(None);
            };
            KeyKind::Primary.push(&value, &mut key);
        }
        let view = cx.reader.stack(&self.table);
        let row = view.find(&key)?.map(|location| self.read(location)).transpose()?;
        Ok(Some(Vec::from_iter(row)))
    }

    /// The whole rows that pass, in key order. `None` leaves the statement to DataFusion.
    pub fn run(&self, cx: &Context<'_>) -> Result<Option<Vec<Vec<Value>>>> {
        if self.is_point {
            return self.run_point(cx);
        }
        let fields = &self.table.schema.fields;
        let mut conditions = Vec::with_capacity(self.comparisons.len());
        for (position, op, operands) in &self.comparisons {
            let values = operands
                .iter()
                .map(|operand| comparable(operand.value(cx.params).ok()?, &fields[*position].ty));
            let Some(mut values) = values.collect::<Option<Vec<_>>>() else { return Ok(None) };
            let condition = match op {
                Op::Eq => Condition::OneOf(values),
                Op::Gt | Op::GtEq => Condition::Above(values.swap_remove(0), *op == Op::GtEq),
                _ => Condition::Below(values.swap_remove(0), *op == Op::LtEq),
            };
            conditions.push((fields[*position].id, condition));
        }
        let view = match self.table.sharding {
            None => cx.reader.stack(&self.table),
            Some(_)
                if let Ok([only]) =
                    <[_; 1]>::try_from(cx.reader.shard_stacks(&self.table, &conditions)?) =>
            {
                only.rows
            }
            Some(_) => return Ok(None),
        };
        let access = match &conditions[..] {
            [] => Some(Access::everything()),
            conditions => Access::choose(&self.key, &self.indexes, conditions),
        };
        let Some(access) = access else { return Ok(None) };
        let Some(found) = access
            .fetch(&view)?
            .filter(|_| self.others.iter().all(|other| other.validate(cx).is_ok()))
        else {
            return Ok(None);
        };

        let (mut rows, mut bytes) = (Vec::with_capacity(found.len()), 0);
        'rows: for (_, location) in found {
            if bytes > MAX_BYTES {
                return Ok(None);
            }
            let row = self.read(location)?;
            bytes += row.iter().map(size_of_value).sum::<usize>();
            if !self
                .comparisons
                .iter()
                .zip(&conditions)
                .all(|((i, ..), (_, condition))| condition.allows(&row[*i]))
            {
                continue;
            }
            for other in &self.others {
                match other.test(cx, &row[self.table.schema.visible()]) {
                    Ok(Some(true)) => {}
                    Ok(_) => continue 'rows,
                    // A plan may rule the row out before it gets to the test that fails.
                    Err(_) => return Ok(None),
                }
            }
            rows.push(row);
        }
        Ok(Some(rows))
    }
}

/// The operator that says the same with its sides swapped.
fn mirrored(op: &Op) -> Op {
    match op {
        Op::Lt => Op::Gt,
        Op::LtEq => Op::GtEq,
        Op::Gt => Op::Lt,
        Op::GtEq => Op::LtEq,
        other => other.clone(),
    }
}

/// `value` as a column of type `ty` would hold it, if comparing with that is the same thing.
fn comparable(value: &Value, ty: &Type) -> Option<Value> {
    match (value, ty.base()) {
        (Value::Text(text), _) if matches!(ty, Type::Char(_)) => {
            Some(Value::Text(text.trim_end_matches(' ').into()))
        }
        (Value::Integer(_), _) if ty.is_integer() => Some(value.clone()),
        (Value::Text(_), Type::Text | Type::Varchar(_))
        | (Value::Boolean(_), Type::Boolean)
        | (Value::Double(_), Type::Double)
        | (Value::Bytes(_), Type::Bytes)
        | (Value::Uuid(_), Type::Uuid)
        | (Value::Date(_), Type::Date)
        | (Value::Time(_), Type::Time)
        | (Value::Timestamp(_), Type::Timestamp)
        | (Value::TimestampTz(_), Type::TimestampTz) => Some(value.clone()),
        (Value::Integer(_), Type::Decimal { .. }) => {
            cast_value(value.clone(), ty, Cast::Assignment).ok()
        }
        (Value::Decimal(exact), Type::Decimal { scale, .. }) if exact.scale <= *scale => {
            cast_value(value.clone(), ty, Cast::Assignment).ok()
        }
        (Value::Text(literal), Type::Uuid | Type::Date | Type::Timestamp | Type::TimestampTz) => {
            parse_text(literal, ty.base()).ok()
        }
        _ => None,
    }
}

/// Some of a table's columns, as a select list or `RETURNING` names them.
pub(crate) struct Projection {
    pub columns: Arc<[Field]>,
    /// `None` if they are the whole row.
    positions: Option<Vec<usize>>,
}

impl Projection {
    /// `None` unless every item is a column or `*`.
    pub fn plan(table: &Table, alias: &str, items: &[SelectItem]) -> Option<Self> {
        let (mut positions, mut columns) = (Vec::new(), Vec::new());
        for item in items {
            let (found, name) = match item {
                SelectItem::UnnamedExpr(expr) => {
                    (position(table, alias, expr).map(|i| i..i + 1)?, None)
                }
                SelectItem::ExprWithAlias { expr, alias: name } => {
                    (position(table, alias, expr).map(|i| i..i + 1)?, Some(&name.value))
                }
                _ => (tree::plain_wildcard(item, alias).then(|| table.schema.visible())?, None),
            };
            for i in found {
                let field = &table.schema.fields[i];
                // As in a plan, whose Arrow types do not hold a length.
                let ty = match &field.ty {
                    Type::Varchar(_) => Type::Text,
                    Type::Char(_) => Type::Char(None),
                    Type::Rounded(clock, _) => Type::clone(clock),
                    ty if ty.is_scalar() => ty.clone(),
                    _ => Field::from_arrow(&field.to_arrow()).ok()?.ty,
                };
                columns.push(Field::new(name.unwrap_or(&field.name), ty));
                positions.push(i);
            }
        }
        let whole = positions.iter().copied().eq(0..table.schema.fields.len());
        (!positions.is_empty())
            .then(|| Self { columns: columns.into(), positions: (!whole).then_some(positions) })
    }

    /// The table's field for each of the columns.
    pub fn fields<'a>(&'a self, table: &'a Table) -> impl Iterator<Item = &'a Field> {
        let position = |column: usize| self.positions.as_ref().map_or(column, |at| at[column]);
        (0..self.columns.len()).map(move |column| &table.schema.fields[position(column)])
    }

    pub fn apply(&self, mut rows: Vec<Vec<Value>>) -> Output {
        if let Some(positions) = &self.positions {
            rows.iter_mut()
                .for_each(|row| *row = positions.iter().map(|&i| row[i].clone()).collect());
        }
        Output::rows(self.columns.clone(), rows)
    }
}

/// A query of one table, with no clause but `WHERE`, `ORDER BY` and `LIMIT`.
pub(crate) struct Simple<'a> {
    pub select: &'a ast::Select,
    pub table: &'a Arc<Table>,
    pub alias: &'a str,
    pub limit: Option<Operand>,
}

impl<'a> Simple<'a> {
    pub fn of(cx: &'a Context<'_>, query: &'a ast::Query) -> Option<Self> {
        let ast::SetExpr::Select(select) = &*query.body else { return None };
        let ([from], true) = (&select.from[..], tree::is_bare(query) && tree::is_plain(select))
        else {
            return None;
        };
        let (name, alias) = tree::plain_table(&from.relation).filter(|_| from.joins.is_empty())?;
        let table = cx.table(name).ok()?;
        let limit = match &query.limit_clause {
            None => None,
            Some(ast::LimitClause::LimitOffset { limit: Some(limit), offset: None, limit_by })
                if limit_by.is_empty() =>
            {
                Some(Operand::of(limit)?)
            }
            Some(_) => return None,
        };
        Some(Self { select, table, alias: alias.map_or(&table.name, |alias| &alias.value), limit })
    }
}

/// `SELECT columns FROM table WHERE lookup [ORDER BY key] [LIMIT n]`.
pub(crate) struct Select {
    lookup: Lookup,
    projection: Projection,
    descending: bool,
    limit: Option<Operand>,
}

impl Select {
    pub fn plan(cx: &Context<'_>, query: &ast::Query) -> Option<Self> {
        let Simple { select, table, alias, limit } = Simple::of(cx, query)?;
        let descending = match &query.order_by {
            None => false,
            // An alias could hide a column from ORDER BY.
            Some(_)
                if select
                    .projection
                    .iter()
                    .any(|item| matches!(item, SelectItem::ExprWithAlias { .. })) =>
            {
                return None;
            }
            Some(order) => key_direction(table, alias, order)?,
        };
        let projection = Projection::plan(table, alias, &select.projection)?;
        let lookup = Lookup::plan(cx, table, alias, Some(select.selection.as_ref()?))?;
        let lookup = lookup.needing(projection.positions.as_deref());
        Some(Self { lookup, projection, descending, limit })
    }

    pub fn run(&self, cx: &Context<'_>) -> Result<Option<Output>> {
        let limit = match self.limit.as_ref().map(|limit| limit.value(cx.params)).transpose()? {
            None => usize::MAX,
            Some(Value::Integer(limit @ 0..)) => *limit as usize,
            Some(_) => return Ok(None),
        };
        Ok(self.lookup.run(cx)?.map(|mut rows| {
            if self.descending {
                rows.reverse();
            }
            rows.truncate(limit);
            self.projection.apply(rows)
        }))
    }
}

/// Whether `order` is the key's order reversed. `None` if it is neither that nor the key's order.
fn key_direction(table: &Table, alias: &str, order: &ast::OrderBy) -> Option<bool> {
    let (ast::OrderByKind::Expressions(terms), None) = (&order.kind, &order.interpolate) else {
        return None;
    };
    let descends = |term: &ast::OrderByExpr| term.options.asc == Some(false);
    let descending = descends(terms.first()?);
    let follows = |(term, &key): (&ast::OrderByExpr, &usize)| {
        term.with_fill.is_none()
            && descends(term) == descending
            && position(table, alias, &term.expr) == Some(key)
    };
    (terms.len() <= table.schema.key.len() && terms.iter().zip(&table.schema.key).all(follows))
        .then_some(descending)
}
