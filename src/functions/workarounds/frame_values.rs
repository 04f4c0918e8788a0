//! `first_value`, `last_value` and `nth_value`, in a form that can be stopped.
//!
//! With `IGNORE NULLS`, DataFusion's read the whole frame for each row, and a partition is computed
//! in one call. Without this, a million rows run on for minutes after a cancel.
//!
//! Case: `windows_stop` in `tests/silt/stopping.rs`.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::FieldRef;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_window::nth_value::{first_value_udwf, last_value_udwf, nth_value_udwf};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::window_state::WindowAggState;
use datafusion::logical_expr::{
    PartitionEvaluator, ReversedUDWF, Signature, WindowUDF, WindowUDFImpl,
};

use crate::interrupt::Pace;

pub(crate) fn functions() -> Vec<Arc<WindowUDF>> {
    [first_value_udwf(), last_value_udwf(), nth_value_udwf()].map(stoppable).into()
}

fn stoppable(function: Arc<WindowUDF>) -> Arc<WindowUDF> {
    Arc::new(FrameValue(function).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct FrameValue(Arc<WindowUDF>);

impl WindowUDFImpl for FrameValue {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.0.field(args)
    }

    fn reverse_expr(&self) -> ReversedUDWF {
        match self.0.reverse_expr() {
            ReversedUDWF::Reversed(function) => ReversedUDWF::Reversed(stoppable(function)),
            other => other,
        }
    }

    fn partition_evaluator(
        &self,
        args: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        let evaluator = self.0.partition_evaluator_factory(args)?;
        Ok(Box::new(Paced { evaluator, pace: Pace::default() }))
    }
}

#[derive(Debug)]
struct Paced {
    evaluator: Box<dyn PartitionEvaluator>,
    pace: Pace,
}

impl PartitionEvaluator for Paced {
    fn evaluate(&mut self, values: &[ArrayRef], frame: &Range<usize>) -> Result<ScalarValue> {
        self.pace.step(frame.len())?;
        self.evaluator.evaluate(values, frame)
    }

    fn memoize(&mut self, state: &mut WindowAggState) -> Result<()> {
        self.evaluator.memoize(state)
    }

    fn supports_bounded_execution(&self) -> bool {
        self.evaluator.supports_bounded_execution()
    }

    fn uses_window_frame(&self) -> bool {
        self.evaluator.uses_window_frame()
    }
}
