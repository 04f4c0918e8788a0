//! What the planner asks of a statement's surroundings.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::ScalarUDF;
use sqlparser::ast::{Ident, ObjectName};

use crate::catalog::{Catalog, ObjectId, Table, Trigger};
use crate::error::Result;
use crate::shard::Moment;
use crate::value::calendar::Zone;
use crate::value::{FieldId, Value};

/// What a write calls the key of a table that declares none.
pub(crate) const ROW_ID_NAME: &str = "silt.rowid";

/// What a statement is bound for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// One run on the batch executor. Subqueries become joins, and parameters constants.
    Batches,
    /// Any number of runs on the row executor. Subqueries stay, and parameters are placeholders.
    Rows,
    /// The same, for runs whose parameters have just these values.
    RowsWithValues,
    /// Only to learn the types of its result and its parameters.
    Description,
}

impl Purpose {
    /// Whether the plan may serve later statements, and so must hold nothing of this one.
    pub fn is_kept(self) -> bool {
        matches!(self, Self::Rows | Self::RowsWithValues)
    }
}

/// What a statement's names refer to.
pub(crate) trait Relations {
    fn purpose(&self) -> Purpose;

    fn catalog(&self) -> &Catalog;

    /// The time zone in which instants are read and written, unless that is UTC.
    fn zone(&self) -> Option<Zone>;

    /// The value of a setting, for a plan that may have it as a constant.
    fn setting(&self, name: &str) -> Result<String>;

    /// The trigger that the statement is part of, after its table.
    fn trigger(&self) -> Option<(&Table, &Trigger)>;

    /// Notes that `name` in the statement means this field of this table.
    fn note_column(&self, name: &Ident, origin: (ObjectId, FieldId));

    /// The table that a write names.
    fn target(&self, name: &ObjectName) -> Result<Arc<Table>>;

    /// The rows of `table`, with a column for each of its fields, the hidden row id too.
    fn rows_of(&self, table: &Arc<Table>) -> Result<Arc<dyn TableProvider>>;

    /// The table or view with this name, in parts as it was typed.
    fn table(&self, name: &[String]) -> Result<Arc<dyn TableProvider>>;

    /// The same in the body of a function, whose names mean what they do for the connection.
    fn table_in_function(&self, name: &[String]) -> Result<Arc<dyn TableProvider>>;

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
