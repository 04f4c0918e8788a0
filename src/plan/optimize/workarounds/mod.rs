//! Rules for logical plans that exist only because of a fault of DataFusion's.
//!
//! Each file says what goes wrong without its rule, and names a case that then fails. When a new
//! DataFusion passes that case without the rule, delete the file.

pub(crate) mod dependencies;
pub(crate) mod guard;
pub(crate) mod projection_chains;
pub(crate) mod window_text;
