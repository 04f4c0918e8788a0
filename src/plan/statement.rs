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
use crate::catalog::Table;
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

/// What an insert does about a row that has its key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnKey {
    Replace,
    Fail,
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
    /// The key and the unique indexes on which a conflict counts.
    pub arbiters: Vec<Vec<Field>>,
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
}

pub(crate) enum Clause {
    Update(Assignments),
    Delete,
    Insert(Assignments),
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
            Body::Write(write) => write.returning.as_ref().map_or(&[], |r| &r.columns),
        }
    }
}
