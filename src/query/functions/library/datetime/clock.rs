//! `now()` and its relatives, in microseconds. They stand still while a statement runs.

use std::sync::Arc;

use arrow::datatypes::DataType;
use chrono::Utc;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};

use crate::query::functions::operand::scalar;
use crate::value::cast::{Cast, cast_value};
use crate::value::{Type, Value};

pub(crate) fn clocks() -> [Arc<ScalarUDF>; 5] {
    let clock = |name, aliases: &[&str], ty: Type, volatility| {
        let aliases = aliases.iter().map(|alias| alias.to_string()).collect();
        let signature = Signature::nullary(volatility);
        Arc::new(Clock { name, aliases, shown_as: ty.to_arrow(), signature }.into())
    };
    let start = ["current_timestamp", "statement_timestamp", "transaction_timestamp"];
    [
        clock("now", &start, Type::TimestampTz, Volatility::Stable),
        clock("localtimestamp", &[], Type::Timestamp, Volatility::Stable),
        clock("current_date", &["today"], Type::Date, Volatility::Stable),
        clock("current_time", &["localtime"], Type::Time, Volatility::Stable),
        clock("clock_timestamp", &[], Type::TimestampTz, Volatility::Volatile),
    ]
}

pub(super) fn now() -> i64 {
    Utc::now().timestamp_micros()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Clock {
    name: &'static str,
    aliases: Vec<String>,
    shown_as: DataType,
    signature: Signature,
}

impl Clock {
    fn show(&self, micros: i64) -> Result<ScalarValue> {
        let ty = Type::from_arrow(&self.shown_as)?;
        Ok(scalar(&cast_value(Value::TimestampTz(micros), &ty, Cast::Explicit)?, &ty)?)
    }
}

impl ScalarUDFImpl for Clock {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.shown_as.clone())
    }

    fn simplify(&self, args: Vec<Expr>, info: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let start = info.query_execution_start_time();
        Ok(match start.filter(|_| self.signature.volatility == Volatility::Stable) {
            Some(start) => {
                ExprSimplifyResult::Simplified(lit(self.show(start.timestamp_micros())?))
            }
            None => ExprSimplifyResult::Original(args),
        })
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.show(now()).map(ColumnarValue::Scalar)
    }
}
