//! Statements: parsing them, and running each kind.

pub(crate) mod dialect;
