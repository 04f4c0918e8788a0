//! A statement whose names and types are settled.
//!
//! Whatever a statement reads or computes is one of its *queries*, and its [`Body`] says what is
//! done with their rows:
//!
//! ```text
//! UPDATE t SET n = n + 1, note = $1 WHERE k < 5 RETURNING n
//!
//! query 0    SELECT k, n + 1 FROM t WHERE k < 5
//! query 1    SELECT n FROM the rows that were written
//! body       for each row of query 0, set n to its column 1 and note to $1; return query 1
//! ```
//!
//! The body is the same whichever executor the statement was bound for. So each query can choose
//! its executor by itself, even after the statement has begun to write.

use std::sync::Arc;

use super::query::BoundQuery;
use super::source::supplied::Returned;
use crate::catalog::{Index, Table};
use crate::syntax::parse::Overriding;
use crate::txn::OnKey;
use crate::value::{Field, Type, Value};

/// The position of a query among those of its statement.
pub(crate) type QueryId = usize;

pub(crate) struct BoundStatement {
    pub body: Body,
    pub queries: Vec<BoundQuery>,
    pub parameters: Vec<ParameterUse>,
}

/// What a bound statement assumes about one parameter.
#[derive(Clone, Default)]
pub(crate) enum ParameterUse {
    #[default]
    Unused,
    /// Any value will do, since it is cast to this type of a column when it is written.
    Assigned(Type),
    /// Any value of this type will do.
    Typed(Type),
    /// The value is a constant in the plan.
    Inlined(Value),
}

pub(crate) enum Body {
    /// The rows of the only query are the result.
    Query,
    Write(Box<BoundWrite>),
    /// A statement with writes in its `WITH`.
    Writes(Writes),
}

/// All of them read the database as the statement found it.
pub(crate) struct Writes {
    /// In the order in which they run, each with what becomes of the rows that it returns.
    pub writes: Vec<(BoundWrite, Destination)>,
    /// The query that then gives the result, unless the statement itself is a write.
    pub query: Option<QueryId>,
}

pub(crate) enum Destination {
    /// They are the rows of a `WITH` query.
    With(Arc<Returned>),
    Result,
    Nowhere,
}

pub(crate) struct BoundWrite {
    pub table: Arc<Table>,
    pub action: Action,
    pub returning: Option<Returning>,
}

pub(crate) struct Returning {
    /// It is supplied the rows that were written.
    pub query: QueryId,
    pub columns: Arc<[Field]>,
}

pub(crate) enum Action {
    Insert(Insert),
    /// `UPDATE`, `DELETE` or `MERGE`.
    Change(Change),
}

/// Where the value for one column of a written row comes from.
pub(crate) enum Cell {
    Default,
    Constant(Value),
    Parameter(usize),
    /// This column of a query's row.
    Column(usize),
}

/// The positions of some of a table's fields, each with its new value.
pub(crate) type Assignments = Vec<(usize, Cell)>;

pub(crate) struct Insert {
    /// The fields that it gives values for.
    pub positions: Vec<usize>,
    pub source: InsertSource,
    /// `None` is whatever the table or the setting says.
    pub on_key: Option<OnKey>,
    pub on_conflict: Option<OnConflict>,
    pub overriding: Option<Overriding>,
}

pub(crate) enum InsertSource {
    Values(Vec<ValuesRow>),
    Query(QueryId),
}

pub(crate) struct ValuesRow {
    pub cells: Vec<Cell>,
    /// A query of one row, if any cell needs computing.
    pub query: Option<QueryId>,
}

pub(crate) struct OnConflict {
    /// The key and the unique indexes on which a conflict counts, each with its fields.
    pub arbiters: Vec<(Index, Vec<Field>)>,
    /// `None` is `DO NOTHING`. The query is supplied each old row followed by `excluded`, and gives
    /// a row for those that pass the clause's `WHERE`.
    pub update: Option<(QueryId, Assignments)>,
}

pub(crate) struct Change {
    /// Gives a row for each row to write.
    pub source: QueryId,
    /// The positions of the fields whose old values are its first columns.
    pub old: Vec<usize>,
    /// For a `MERGE`, the column after the old values says which one applies to a row.
    pub clauses: Vec<Clause>,
    pub kind: ChangeKind,
    /// How many of the source's last columns are those of other tables, for `RETURNING`.
    pub carried: usize,
    /// For an `UPDATE` of one table that has triggers. The query is supplied a row that those have
    /// changed since the statement found it, and gives the values for that.
    pub again: Option<(QueryId, Assignments)>,
}

pub(crate) enum Clause {
    Update(Assignments),
    Delete,
    Insert(Assignments),
    Nothing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ChangeKind {
    /// An `UPDATE` or a `DELETE` of one table alone.
    Plain,
    /// One with `FROM` or `USING`. If the join gives a row of the target twice, the first counts.
    Joined,
    /// A `MERGE`, for which that is an error.
    Merge,
}

impl BoundStatement {
    /// The columns of its result.
    pub fn columns(&self) -> &[Field] {
        match &self.body {
            Body::Query => self.queries[0].columns(),
            Body::Write(write) => write.columns(),
            Body::Writes(Writes { query: Some(query), .. }) => self.queries[*query].columns(),
            Body::Writes(Writes { writes, .. }) => {
                let main = writes
                    .iter()
                    .find(|(_, destination)| matches!(destination, Destination::Result));
                main.map_or(&[], |(write, _)| write.columns())
            }
        }
    }
}

impl BoundWrite {
    /// The columns that it returns.
    pub fn columns(&self) -> &[Field] {
        self.returning.as_ref().map_or(&[], |returning| &returning.columns)
    }
}
