//! Reading SQL text without running it, by the same rules as the parser. This is for shells,
//! editors and migration tools; for a script that is all in memory, [`split`] is enough.
//!
//! [`split`]: crate::split

pub use crate::dumps::script::DumpSource;
pub use crate::syntax::lexer::{Dialect, Token, TokenKind, tokens};
pub use crate::syntax::splitter::{Part, Splitter};
