//! What the planner asks of a statement's surroundings.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::ScalarUDF;

use crate::error::Result;
use crate::shard::Moment;
use crate::value::Value;

/// What a statement's names refer to.
pub(crate) trait Relations {
    /// The table or view with this name, in parts as it was typed.
    fn table(&self, name: &[String]) -> Result<Arc<dyn TableProvider>>;

    /// The same as it was at `moment`.
    fn table_at(&self, name: &[String], moment: &Moment) -> Result<Arc<dyn TableProvider>>;

    /// The rows of a function in `FROM`, or `None` if there is no such function here.
    fn table_function(
        &self,
        name: &str,
        args: Vec<(Option<String>, Value)>,
    ) -> Result<Option<Arc<dyn TableProvider>>>;

    /// A function that is bound to the statement, such as `nextval`. `name` is in lower case.
    fn function(&self, name: &str) -> Option<Arc<ScalarUDF>>;
}
