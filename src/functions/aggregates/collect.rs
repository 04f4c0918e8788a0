//! An accumulator that keeps a group's rows, and applies `DISTINCT` and `ORDER BY` to them itself.

use std::collections::HashSet;
use std::fmt;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{SortColumn, SortOptions, lexsort_to_indices};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result as DfResult, ScalarValue};
use datafusion::logical_expr::Accumulator;
use datafusion::logical_expr::function::AccumulatorArgs;

use crate::error::{Error, Result};
use crate::functions::batch::weight;
use crate::functions::key::{key, keys};
use crate::functions::operand::{Operand, field_of, scalar, type_of};
use crate::interrupt;
use crate::value::array::build;
use crate::value::cast::{Cast, cast_value};
use crate::value::{Type, Value, text};

/// Computes the result from one row or more. Each has the arguments, then the sort keys.
pub(super) type Finish = Box<dyn Fn(&[Vec<Value>]) -> Result<Value> + Send + Sync>;

pub(super) struct Collector {
    /// The arguments, then the sort keys.
    fields: Vec<FieldRef>,
    arguments: usize,
    order: Vec<SortOptions>,
    result: Type,
    finish: Finish,
    /// The result for no rows.
    of_none: Value,
    rows: Vec<Vec<Value>>,
    /// For `DISTINCT`, the keys of the arguments so far.
    seen: Option<HashSet<String>>,
    bytes: usize,
}

impl Collector {
    pub fn new(args: &AccumulatorArgs, finish: Finish) -> Result<Self> {
        let mut fields = args.expr_fields.to_vec();
        for sort in args.order_bys {
            fields.push(sort.expr.return_field(args.schema)?);
        }
        Ok(Self {
            fields,
            arguments: args.expr_fields.len(),
            order: args.order_bys.iter().map(|sort| sort.options).collect(),
            result: column_type(&args.return_field)?,
            finish,
            of_none: Value::Null,
            rows: Vec::new(),
            seen: args.is_distinct.then(HashSet::new),
            bytes: 0,
        })
    }

    pub fn or_if_empty(self, of_none: Value) -> Self {
        Self { of_none, ..self }
    }

    /// The fields of the partial state: a list for each argument and each sort key.
    pub fn state_fields<'a>(
        name: &str,
        fields: impl Iterator<Item = &'a FieldRef>,
    ) -> Result<Vec<FieldRef>> {
        let list = |(i, field)| Ok(field_of(&format!("{name}[{i}]"), &state_type(field)?));
        fields.enumerate().map(list).collect()
    }

    /// The field of the items of each list in the partial state.
    pub fn state_items(&self) -> Result<Vec<FieldRef>> {
        let item = |field| match state_type(field)?.to_arrow() {
            DataType::List(item) => Ok(item),
            _ => Err(Error::internal("a state is not a list")),
        };
        self.fields.iter().map(item).collect()
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        if let Some(seen) = &mut self.seen {
            seen.clear();
        }
        self.bytes = 0;
    }

    pub fn result(&mut self) -> Result<Value> {
        interrupt::check()?;
        self.sort()?;
        let value =
            if self.rows.is_empty() { self.of_none.clone() } else { (self.finish)(&self.rows)? };
        cast_value(value, &self.result, Cast::Explicit)
    }

    pub fn array_of(&self, results: &[Value]) -> Result<ArrayRef> {
        build(&self.result, results)
    }

    fn sort(&mut self) -> Result<()> {
        let mut columns = Vec::new();
        // As in PostgreSQL, distinct values come in order even if none is asked for.
        let ascending = SortOptions { descending: false, nulls_first: false };
        let by_value = self.seen.is_some().then_some((0, ascending));
        for (i, options) in (self.arguments..).zip(self.order.iter().copied()).chain(by_value) {
            let ty = column_type(&self.fields[i])?;
            let values = keys(&build(&ty, self.rows.iter().map(|row| &row[i]))?, &ty)?;
            columns.push(SortColumn { values, options: Some(options) });
        }
        if !columns.is_empty() {
            let order = lexsort_to_indices(&columns, None)?;
            let take = |row: &u32| std::mem::take(&mut self.rows[*row as usize]);
            self.rows = order.values().iter().map(take).collect();
        }
        Ok(())
    }
}

fn column_type(field: &FieldRef) -> Result<Type> {
    Ok(type_of(field)?.unwrap_or(Type::Text))
}

/// The state holds [unmarked](Type::unmarked) types, since a sort key's field may lack the mark.
fn state_type(field: &FieldRef) -> Result<Type> {
    Ok(Type::list(column_type(field)?.unmarked().clone()))
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Collector of {} rows", self.rows.len())
    }
}

impl Accumulator for Collector {
    fn update_batch(&mut self, values: &[ArrayRef]) -> DfResult<()> {
        let columns = values.iter().zip(&self.fields).map(|(a, f)| Operand::column(a.clone(), f));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        for row in 0..values.first().map_or(0, |array| array.len()) {
            let row: Vec<_> = columns.iter().map(|column| column.value(row)).collect();
            if let Some(seen) = &mut self.seen {
                let identity = text::literal(&key(&Value::List(row[..self.arguments].to_vec()))?);
                if !seen.insert(identity) {
                    continue;
                }
            }
            self.bytes += size_of_val(&row) + row.iter().map(weight).sum::<usize>();
            self.rows.push(row);
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> DfResult<()> {
        for row in 0..states.first().map_or(0, |lists| lists.len()) {
            let lists: Vec<_> = states.iter().map(|s| s.as_list::<i32>().value(row)).collect();
            interrupt::check()?;
            self.update_batch(&lists)?;
        }
        Ok(())
    }

    fn state(&mut self) -> DfResult<Vec<ScalarValue>> {
        let list = |(i, field)| {
            let items = self.rows.iter_mut().map(|row| std::mem::take(&mut row[i])).collect();
            Ok(scalar(&Value::List(items), &state_type(field)?)?)
        };
        self.fields.iter().enumerate().map(list).collect()
    }

    fn evaluate(&mut self) -> DfResult<ScalarValue> {
        Ok(scalar(&self.result()?, &self.result)?)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.bytes * if self.seen.is_some() { 2 } else { 1 }
    }
}
