//! Plans for the row executor.
//!
//! A query that touches few rows is quickest as nested loops over cursors:
//!
//! ```text
//! SELECT o.id, c.name FROM orders o JOIN customers c ON c.id = o.customer
//! WHERE o.day = $1 ORDER BY o.id DESC LIMIT 5
//!
//! Limit 5
//!   Nested loop
//!     Index scan of orders (day), backward: day = $1
//!     Key lookup in customers: id = orders.customer
//! ```
//!
//! All operators of a plan share one array of *slots*. Each column has a slot, which holds its value
//! for the row at hand. So the inner side of a join, or a correlated subquery, reads the outer row
//! like any other value, and can use it to seek.
//!
//! `lower` translates the bound query as it was written, `choose` picks access paths and the order
//! of joins by estimated cost, and `prune` drops the columns that nothing reads. Any of them may
//! decline, and the query then runs on batches.

mod choose;
mod declined;
pub(crate) mod delta;
mod explain;
mod late_columns;
mod lower;
pub(crate) mod operator;
pub(crate) mod path;
mod prune;
mod row_plan;
pub(crate) mod scalar;

pub(crate) use self::declined::{Attempt, Declined};
pub(crate) use self::lower::{delta_plan, lookup_operands, plan};
pub(crate) use self::row_plan::{Kernel, Output, RowPlan, Subquery, SubqueryKind, cost};
