//! `now()` and its relatives, in microseconds. They stand still while a transaction lasts.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::DataType;
use chrono::Utc;
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use parking_lot::Mutex;

use crate::functions::operand::scalar;
use crate::value::array::build;
use crate::value::calendar::Zone;
use crate::value::cast::{Cast, cast_value, localize};
use crate::value::{Type, Value};

pub(super) fn now() -> i64 {
    Utc::now().timestamp_micros()
}

/// The start times of one connection's statement and transaction.
#[derive(Clone, Debug, Default)]
pub(crate) struct StatementTime(Arc<Mutex<Times>>);

#[derive(Clone, Copy, Debug, Default)]
struct Times {
    /// Fixed when the running statement first asks for it.
    statement: Option<i64>,
    /// When the open transaction began.
    transaction: Option<i64>,
}

impl StatementTime {
    pub fn begin_statement(&self) {
        self.0.lock().statement = None;
    }

    pub fn begin_transaction(&self) {
        let times = &mut *self.0.lock();
        times.transaction = Some(*times.statement.get_or_insert_with(now));
    }

    pub fn end_transaction(&self) {
        self.0.lock().transaction = None;
    }

    /// The time that the function `name` returns.
    fn read(&self, name: &str) -> i64 {
        let times = &mut *self.0.lock();
        let fixed = times.transaction.filter(|_| name != "statement_timestamp");
        fixed.unwrap_or_else(|| *times.statement.get_or_insert_with(now))
    }

    /// The function called `name`, if it tells the time. For a query that is a constant. An
    /// expression that is `reused` by later statements reads the clock whenever it runs.
    pub fn function(&self, name: &str, reused: bool, zone: Option<Zone>) -> Option<Arc<ScalarUDF>> {
        let (name, ty) = match name {
            "now" | "current_timestamp" | "transaction_timestamp" => ("now", Type::TimestampTz),
            "statement_timestamp" => ("statement_timestamp", Type::TimestampTz),
            "localtimestamp" => ("localtimestamp", Type::Timestamp),
            "current_date" | "today" => ("current_date", Type::Date),
            "current_time" | "localtime" => ("current_time", Type::Time),
            _ => return None,
        };
        let (clock, volatility) = match reused {
            true => (self.clone(), Volatility::Volatile),
            false => {
                let stopped = Times { statement: Some(self.read(name)), transaction: None };
                (Self(Arc::new(Mutex::new(stopped))), Volatility::Immutable)
            }
        };
        Some(Arc::new(
            Reading {
                name,
                ty,
                clock: Some(clock),
                zone,
                signature: Signature::nullary(volatility),
            }
            .into(),
        ))
    }
}

/// Whether `expr` reads a connection's time. That counts as volatile, so that no plan has it as a
/// constant, and yet it stands still for the whole statement.
pub(crate) fn is_statement_time(expr: &Expr) -> bool {
    let Expr::ScalarFunction(call) = expr else { return false };
    call.func.inner().downcast_ref::<Reading>().is_some_and(|reading| reading.clock.is_some())
}

/// `clock_timestamp()`, which never stands still.
pub(crate) fn clock_timestamp() -> Arc<ScalarUDF> {
    let (ty, signature) = (Type::TimestampTz, Signature::nullary(Volatility::Volatile));
    Arc::new(Reading { name: "clock_timestamp", ty, clock: None, zone: None, signature }.into())
}

#[derive(Debug)]
struct Reading {
    name: &'static str,
    ty: Type,
    clock: Option<StatementTime>,
    zone: Option<Zone>,
    signature: Signature,
}

impl ScalarUDFImpl for Reading {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.ty.to_arrow())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let read = || {
            let time = Value::TimestampTz(
                self.clock.as_ref().map_or_else(now, |clock| clock.read(self.name)),
            );
            cast_value(localize(time, &self.ty, self.zone)?, &self.ty, Cast::Explicit)
        };
        if self.clock.is_some() {
            return Ok(ColumnarValue::Scalar(scalar(&read()?, &self.ty)?));
        }
        let times =
            (0..call.number_rows).map(|_| read()).collect::<crate::error::Result<Vec<_>>>()?;
        Ok(ColumnarValue::Array(build(&self.ty, &times)?))
    }
}

impl PartialEq for Reading {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Reading {}

impl Hash for Reading {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
