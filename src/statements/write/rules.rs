//! What a table's definition does to each row that is written: casts, defaults, generated columns,
//! domains and `CHECK`s.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};

use super::domains::DomainRules;
use crate::catalog::{Catalog, Check, DefaultSource, Edition, Sequence, Table};
use crate::error::{Error, Result};
use crate::statements::context::Context;
use crate::statements::expression::{Expression, Inputs, inputs, is_volatile};
use crate::statements::generated::Generator;
use crate::statements::stored::editions;
use crate::syntax::tree::literal;
use crate::txn::{Txn, describe};
use crate::value::array::{build, repeat, unpadded_at, value_at, values};
use crate::value::cast::{Cast, cast_array, cast_column_in, cast_value, depends_on_zone, localize};
use crate::value::{Field, Type, Value};

pub(crate) struct Rules {
    table: Arc<Table>,
    /// For each field.
    defaults: Vec<Fallback>,
    /// For each of the table's checks.
    checks: Vec<Expression>,
    generator: Generator,
    /// The position of each column that has a domain, with its rules.
    domains: Vec<(usize, DomainRules)>,
}

enum Fallback {
    Constant(Value),
    Computed {
        expression: Box<Expression>,
        is_volatile: bool,
    },
    Sequence(Arc<Sequence>),
    /// One above every key that the table has held.
    NextKey,
}

impl Fallback {
    fn of(catalog: &Catalog, sql: &str, edition: Edition) -> Result<Self> {
        Ok(match editions::expression(sql, edition)? {
            expr if let Some(value) = literal(&expr) => Self::Constant(value),
            expr => Self::Computed {
                is_volatile: is_volatile(catalog, &expr),
                expression: Box::new(
                    Expression::stored(expr, &Inputs::default()).in_session_zone(),
                ),
            },
        })
    }
}

fn in_column(table: &Table, field: &Field) -> impl FnOnce(Error) -> Error {
    move |error| error.context(format!("column \"{}\" of \"{}\"", field.name, table.name))
}

/// `value` as `field` of `table` stores it.
pub(super) fn fit(cx: &Context<'_>, table: &Table, field: &Field, value: Value) -> Result<Value> {
    let value = localize(value, &field.ty, cx.settings().zone);
    value
        .and_then(|value| cast_value(value, &field.ty, Cast::Assignment))
        .map_err(in_column(table, field))
}

/// Like [`fit`], for a default. A table that SQLite's dialect made keeps its `DEFAULT 0` for a boolean.
pub(crate) fn fit_default(table: &Table, field: &Field, value: Value) -> Result<Value> {
    let how = if field.ty == Type::Boolean { Cast::Explicit } else { Cast::Assignment };
    cast_value(value, &field.ty, how).map_err(in_column(table, field))
}

/// Whether an array of type `from` is enough for [`fit_array`]. An array does not say that it holds
/// JSON or a `NUMERIC`, and would be cast as plain text or with its padding zeros.
pub(super) fn fits_as_array(from: &Type, to: &Type) -> bool {
    (to.is_json() || !from.is_json()) && (to.is_number() || *from != Type::Numeric)
}

pub(super) fn fit_array(
    cx: &Context<'_>,
    table: &Table,
    field: &Field,
    array: &ArrayRef,
) -> Result<ArrayRef> {
    let fitted = match (cx.settings().zone, || Type::from_arrow(array.data_type())) {
        (Some(zone), from)
            if let Ok(from) = from()
                && depends_on_zone(&from, &field.ty) =>
        {
            cast_column_in(array, &from, &field.ty, zone)
        }
        _ => cast_array(array, &field.ty, Cast::Assignment),
    };
    fitted.map_err(in_column(table, field))
}

impl Rules {
    pub fn of(cx: &Context<'_>, txn: &Txn, table: &Arc<Table>) -> Result<Arc<Self>> {
        let cache = &cx.connection.compiled;
        let is_current = |rules: &Arc<Self>| {
            Arc::ptr_eq(&rules.table, table) && rules.sequences_are_current(txn)
        };
        if let Some(rules) = cache.get(txn.catalog(), table.id).filter(is_current) {
            return Ok(rules);
        }
        let default_of_domain = |field: &Field| {
            let mut domains = txn.catalog().domains_from(*table.domains.get(&field.id)?);
            domains.next()?.1.default.as_deref()
        };
        let default = |(position, field): (usize, &Field)| {
            Ok(match table.defaults.get(&field.id).map(|d| (&d.source, d.edition)) {
                Some((DefaultSource::Sequence(id), _)) => {
                    Fallback::Sequence(txn.catalog().sequence_by_id(*id)?.clone())
                }
                Some((DefaultSource::Sql(sql), edition)) => {
                    Fallback::of(txn.catalog(), sql, edition)?
                }
                None if table.is_generated(position) => Fallback::Constant(Value::Null),
                None if let Some(sql) = default_of_domain(field) => {
                    Fallback::of(txn.catalog(), sql, Edition::Second)?
                }
                None if table.schema.lone_integer_key() == Some(position) => Fallback::NextKey,
                None => Fallback::Constant(Value::Null),
            })
        };
        let columns = inputs(&table.name, table.columns());
        let checks = table.checks.iter().map(|check| {
            Ok(Expression::stored(editions::expression(&check.sql, check.edition())?, &columns)
                .in_session_zone())
        });
        let defaults =
            table.schema.fields.iter().enumerate().map(default).collect::<Result<_>>()?;
        let domain = |(position, field): (usize, &Field)| {
            let rules = DomainRules::new(txn.catalog(), *table.domains.get(&field.id)?);
            Some(rules.map(|rules| (position, rules)))
        };
        let domains = table.schema.fields.iter().enumerate().filter_map(domain);
        let rules = Arc::new(Self {
            table: table.clone(),
            defaults,
            checks: checks.collect::<Result<_>>()?,
            generator: Generator::new(table)?,
            domains: domains.collect::<Result<_>>()?,
        });
        cache.put(txn.catalog(), table.id, rules.clone());
        Ok(rules)
    }

    fn sequences_are_current(&self, txn: &Txn) -> bool {
        self.defaults.iter().all(|default| match default {
            Fallback::Sequence(sequence) => txn
                .catalog()
                .sequence_by_id(sequence.id)
                .is_ok_and(|now| Arc::ptr_eq(now, sequence)),
            _ => true,
        })
    }

    /// Whether the default at `position` draws a key that some row could have already.
    pub fn may_draw_taken_key(&self, position: usize) -> bool {
        let schema = &self.table.schema;
        schema.key.contains(&position)
            && match &self.defaults[position] {
                Fallback::Sequence(sequence) => {
                    sequence.increment < 0 || schema.lone_integer_key().is_none()
                }
                Fallback::Computed { is_volatile, .. } => *is_volatile,
                Fallback::Constant(_) | Fallback::NextKey => false,
            }
    }

    /// The default of the field at `position`, for one row.
    pub fn default(&self, cx: &Context<'_>, txn: &mut Txn, position: usize) -> Result<Value> {
        let (table, field) = (&*self.table, &self.table.schema.fields[position]);
        let drawn = |sequence, value| {
            if table.schema.visible().contains(&position) {
                cx.connection.sequences.note(sequence, value);
            }
            Value::Integer(value)
        };
        let value = match &self.defaults[position] {
            Fallback::Constant(value) => value.clone(),
            Fallback::Computed { expression, .. } => expression.evaluate(cx, &[])?,
            Fallback::Sequence(sequence) => {
                drawn(Some(sequence.id), txn.home.next_value(sequence, table, position)?)
            }
            Fallback::NextKey => drawn(None, txn.home.next_key(table)?),
        };
        fit_default(table, field, localize(value, &field.ty, cx.settings().zone)?)
    }

    /// The defaults of the fields at `positions`, for `rows` rows.
    pub fn defaults(
        &self,
        cx: &Context<'_>,
        txn: &mut Txn,
        positions: &[usize],
        rows: usize,
    ) -> Result<Vec<ArrayRef>> {
        let uses_sequence = |&position: &usize| match &self.defaults[position] {
            Fallback::Constant(_) => false,
            Fallback::Computed { expression, .. } => expression.uses_sequence(),
            Fallback::Sequence(_) | Fallback::NextKey => true,
        };
        // Two columns may share a sequence, so those that use any take turns, row by row.
        let visible =
            positions.iter().filter(|position| self.table.schema.visible().contains(position));
        let may_share = visible.filter(|position| uses_sequence(position)).count() > 1;
        let takes_turns = |position: &usize| {
            uses_sequence(position)
                && (may_share || !matches!(self.defaults[*position], Fallback::Computed { .. }))
        };
        let mut drawn: Vec<_> =
            positions.iter().map(|position| takes_turns(position).then(Vec::new)).collect();
        for row in 0..rows {
            if row % 256 == 0 {
                cx.check()?;
            }
            for (values, &position) in drawn.iter_mut().zip(positions) {
                if let Some(values) = values {
                    values.push(self.default(cx, txn, position)?);
                }
            }
        }
        let column = |(drawn, &position): (Option<Vec<Value>>, &usize)| {
            let field = &self.table.schema.fields[position];
            match (drawn, &self.defaults[position]) {
                (Some(values), _) => build(&field.ty, &values),
                (None, Fallback::Computed { expression, is_volatile })
                    if *is_volatile || expression.uses_sequence() =>
                {
                    let (array, ty) = expression.evaluate_columns(cx, &[], rows)?;
                    let fit = |row| {
                        let value =
                            localize(unpadded_at(&array, row, &ty), &field.ty, cx.settings().zone)?;
                        fit_default(&self.table, field, value)
                    };
                    build(&field.ty, &(0..rows).map(fit).collect::<Result<Vec<_>>>()?)
                }
                (None, _) => repeat(&field.ty, &self.default(cx, txn, position)?, rows),
            }
        };
        drawn.into_iter().zip(positions).map(column).collect()
    }

    /// Computes the generated fields of a whole row, and checks the domains of the columns whose
    /// positions are `written`.
    pub fn complete(
        &self,
        cx: &Context<'_>,
        row: &mut [Value],
        written: &dyn Fn(usize) -> bool,
    ) -> Result<()> {
        let table = &*self.table;
        self.generator.fill_row(cx, table, row)?;
        let is_new = |position: usize| written(position) || table.is_generated(position);
        for (position, domain) in self.domains.iter().filter(|(position, _)| is_new(*position)) {
            let field = &table.schema.fields[*position];
            let values = build(&field.ty, [&row[*position]])?;
            domain.check(cx, &table.name, &values).map_err(in_column(table, field))?;
        }
        Ok(())
    }

    /// [`complete`](Self::complete) for many rows, with one of `columns` for each field.
    pub fn complete_columns(
        &self,
        cx: &Context<'_>,
        columns: &mut [ArrayRef],
        written: &dyn Fn(usize) -> bool,
    ) -> Result<()> {
        let table = &*self.table;
        self.generate_columns(cx, columns)?;
        let is_new = |position: usize| written(position) || table.is_generated(position);
        self.domains.iter().filter(|(at, _)| is_new(*at)).try_for_each(|(position, domain)| {
            let field = &table.schema.fields[*position];
            domain.check(cx, &table.name, &columns[*position]).map_err(in_column(table, field))
        })
    }

    /// Computes the generated fields among `columns`, which has one for each field.
    pub fn generate_columns(&self, cx: &Context<'_>, columns: &mut [ArrayRef]) -> Result<()> {
        self.generator.fill_columns(cx, &self.table, columns)
    }

    /// The positions of the generated fields, hidden ones too, that read the column at `position`.
    pub fn readers_of(&self, cx: &Context<'_>, position: usize) -> Result<Vec<usize>> {
        self.generator.readers_of(cx, &self.table, position)
    }

    /// Runs the table's `CHECK`s on a whole row.
    pub fn check(&self, cx: &Context<'_>, row: &[Value]) -> Result<()> {
        let row = &row[self.table.schema.visible()];
        for (number, check) in self.checks.iter().enumerate() {
            if check.test(cx, row)? == Some(false) {
                return self.violation(cx, number, row);
            }
        }
        Ok(())
    }

    /// Runs the table's `CHECK`s on `columns`, one for each visible field.
    pub fn check_columns(&self, cx: &Context<'_>, columns: &[ArrayRef]) -> Result<()> {
        self.check_some(cx, columns, &|_| true)
    }

    /// The same for the checks that are `chosen`.
    pub fn check_some(
        &self,
        cx: &Context<'_>,
        columns: &[ArrayRef],
        chosen: &dyn Fn(&Check) -> bool,
    ) -> Result<()> {
        let checks = self.checks.iter().enumerate();
        for (number, check) in checks.filter(|(number, _)| chosen(&self.table.checks[*number])) {
            let (results, ty) = check.evaluate_columns(cx, columns, columns[0].len())?;
            let failed = match results.as_boolean_opt() {
                Some(results) => results.iter().position(|holds| holds == Some(false)),
                None if values(&results, &ty).iter().all(Value::is_null) => None,
                None => {
                    return Err(Error::type_mismatch(format!(
                        "a CHECK must be a boolean, not {ty}"
                    )));
                }
            };
            if let Some(row) = failed {
                let row: Vec<_> = columns
                    .iter()
                    .zip(self.table.columns())
                    .map(|(column, field)| value_at(column, row, &field.ty))
                    .collect();
                return self.violation(cx, number, &row);
            }
        }
        Ok(())
    }

    /// The positions among the visible columns of those that check number `number` reads.
    pub fn checked_columns(&self, cx: &Context<'_>, number: usize) -> Result<Vec<usize>> {
        self.checks[number].inputs_used(cx)
    }

    fn violation(&self, cx: &Context<'_>, number: usize, row: &[Value]) -> Result<()> {
        let (table, used) = (&self.table, self.checked_columns(cx, number)?);
        let values =
            describe(used.iter().map(|&i| &table.columns()[i]), used.iter().map(|&i| &row[i]));
        let check = &table.checks[number];
        Err(Error::check_violation(format!(
            "{values} in \"{}\" violates check constraint \"{}\": {}",
            table.name, check.name, check.sql
        ))
        .of_constraint(&table.name, &check.name))
    }
}
