//! The arguments of one call of a scalar function, for a batch of rows.

use arrow::array::ArrayRef;

use super::operand::Operand;
use crate::error::Result;
use crate::interrupt::{self, Pace};
use crate::value::array::build;
use crate::value::cast::{Cast, cast_value};
use crate::value::{Type, Value};

/// The converted arguments of one call, one operand for each.
pub(super) struct Batch {
    pub operands: Vec<Operand>,
    /// The types that the arguments had before they were converted.
    pub given: Vec<Option<Type>>,
    pub rows: usize,
    pub result: Type,
    /// Whether a null argument makes the result null.
    pub strict: bool,
}

impl Batch {
    /// Argument `i`, with a value for every row.
    pub fn array(&self, i: usize) -> Result<ArrayRef> {
        self.operands[i].expanded(self.rows)
    }

    /// The value of argument `i`, if all rows share it.
    pub fn constant(&self, i: usize) -> Option<Value> {
        self.operands.get(i).filter(|operand| operand.constant).map(|operand| operand.value(0))
    }

    /// The results of `body` for each row.
    pub fn map_rows(&self, mut body: impl FnMut(&[Value]) -> Result<Value>) -> Result<ArrayRef> {
        let mut args: Vec<_> = self.operands.iter().map(|operand| operand.value(0)).collect();
        let (mut results, mut pace) = (Vec::with_capacity(self.rows), Pace::default());
        let constants = args.iter().zip(&self.operands).filter(|(_, operand)| operand.constant);
        let (of_constants, mut grown) = (constants.map(|(arg, _)| weight(arg)).sum::<usize>(), 0);
        for row in 0..self.rows {
            for (arg, operand) in args.iter_mut().zip(&self.operands) {
                if !operand.constant && row > 0 {
                    *arg = operand.value(row);
                }
            }
            if self.strict && args.iter().any(Value::is_null) {
                results.push(Value::Null);
                continue;
            }
            let result = body(&args)?;
            let (given, made) = (args.iter().map(weight).sum::<usize>(), weight(&result));
            pace.step(given + made)?;
            // Only growth beyond the row's own arguments counts, since those are in memory anyway.
            grown += made.saturating_sub(given - of_constants);
            interrupt::check_room(if row > 0 { grown } else { 0 })?;
            results.push(match result {
                json @ Value::Json(_) => json,
                value => cast_value(value, &self.result, Cast::Explicit)?,
            });
        }
        build(&self.result, &results)
    }
}

/// Roughly the memory that a value takes, and so the steps that it takes to read or to make it.
pub(super) fn weight(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::Text(text) | Value::Json(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::List(items) => items.iter().map(weight).sum(),
            Value::Struct(fields) => fields.iter().map(|(name, v)| name.len() + weight(v)).sum(),
            Value::Map(entries) => entries.iter().map(|(k, v)| weight(k) + weight(v)).sum(),
            _ => 0,
        }
}
