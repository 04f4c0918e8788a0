//! From syntax to a plan.
//!
//! A *plan* is a tree of relational operators, such as scans, filters and joins. It says what to
//! compute, and leaves how to an executor.
//!
//! ```text
//! syntax -> bind (and unnest) -> BoundQuery -> optimize -> an executor
//! ```
//!
//! [`bind`] gives names and types PostgreSQL's meaning. It knows no catalog, and asks
//! [`relations::Relations`] what each table's name refers to. It has [`unnest`] turn each subquery
//! into joins as it goes, so [`optimize`] sees plain relational algebra and nothing else. All three
//! build their trees with [`node`], over the leaves in [`source`]. [`planner`] is the way in.

pub(crate) mod bind;
pub(crate) mod node;
pub(crate) mod optimize;
pub(crate) mod placeholder;
pub(crate) mod planner;
pub(crate) mod query;
pub(crate) mod relations;
pub(crate) mod row_expr;
pub(crate) mod shared;
pub(crate) mod source;
pub(crate) mod stack;
pub(crate) mod unnest;
