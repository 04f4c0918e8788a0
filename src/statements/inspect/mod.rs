//! What a database says about itself: `SHOW`, `DESCRIBE` and the system tables.

pub(crate) mod definitions;
pub(crate) mod show;
pub(crate) mod system;
