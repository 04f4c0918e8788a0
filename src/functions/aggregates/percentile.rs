//! `percentile_cont`.
//!
//! DataFusion's interpolates `REAL`s as `REAL`s, and in steps of a millionth of the gap between two
//! values, so that a third of the way from 0 to 3 is 0.999999.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray};
use arrow::datatypes::{DataType, Field as ArrowField, FieldRef, Float64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};

use crate::error::Error;
use crate::functions::key;

pub(super) fn function() -> AggregateUDF {
    let mut signature = Signature::exact(vec![DataType::Float64; 2], Volatility::Immutable);
    signature.parameter_names = Some(vec!["expr".into(), "percentile".into()]);
    Percentile { aliases: ["quantile_cont".into()], signature }.into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Percentile {
    aliases: [String; 1],
    signature: Signature,
}

impl AggregateUDFImpl for Percentile {
    fn name(&self) -> &str {
        "percentile_cont"
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field =
            |part, ty| Arc::new(ArrowField::new(format!("{}[{part}]", args.name), ty, true));
        let values = field("values", DataType::new_list(DataType::Float64, true));
        Ok(vec![values, field("fraction", DataType::Float64)])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Values {
            values: Vec::new(),
            fraction: None,
            is_descending: args.order_bys.first().is_some_and(|key| key.options.descending),
            is_distinct: args.is_distinct,
        }))
    }

    fn supports_within_group_clause(&self) -> bool {
        true
    }

    /// It needs to know the direction, but no sorted input.
    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Beneficial
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        _: bool,
    ) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }
}

#[derive(Debug)]
struct Values {
    /// Comparison keys, so that `total_cmp` is SQL's order.
    values: Vec<f64>,
    fraction: Option<f64>,
    is_descending: bool,
    is_distinct: bool,
}

impl Values {
    fn note_fractions(&mut self, fractions: &ArrayRef) -> Result<()> {
        for fraction in fractions.as_primitive::<Float64Type>().iter().flatten() {
            if !(0.0..=1.0).contains(&fraction) {
                return Err(Error::invalid(format!(
                    "percentile {fraction} is not between 0 and 1"
                ))
                .into());
            }
            if *self.fraction.get_or_insert(fraction) != fraction {
                return Err(Error::invalid(
                    "a percentile must be the same for all rows of a group",
                )
                .into());
            }
        }
        Ok(())
    }

    fn add(&mut self, values: &ArrayRef) {
        self.values.extend(values.as_primitive::<Float64Type>().iter().flatten().map(key::double));
    }

    fn percentile(&mut self) -> Option<f64> {
        if self.is_distinct {
            self.values.sort_unstable_by(f64::total_cmp);
            self.values.dedup_by_key(|value| value.to_bits());
        }
        let is_descending = self.is_descending;
        let order = |a: &f64, b: &f64| if is_descending { b.total_cmp(a) } else { a.total_cmp(b) };
        let position = self.fraction? * self.values.len().checked_sub(1)? as f64;
        let (_, &mut before, rest) = self.values.select_nth_unstable_by(position as usize, order);
        if position.fract() == 0.0 {
            return Some(before);
        }
        let after = rest.iter().copied().min_by(order)?;
        Some(before + position.fract() * (after - before))
    }
}

impl Accumulator for Values {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        self.add(&args[0]);
        self.note_fractions(&args[1])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for values in states[0].as_list::<i32>().iter().flatten() {
            self.add(&values);
        }
        self.note_fractions(&states[1])
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = std::mem::take(&mut self.values).into_iter().map(Some);
        let list = ListArray::from_iter_primitive::<Float64Type, _, _>([Some(values)]);
        Ok(vec![ScalarValue::List(Arc::new(list)), ScalarValue::Float64(self.fraction)])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::Float64(self.percentile()))
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.values.capacity() * size_of::<f64>()
    }
}
