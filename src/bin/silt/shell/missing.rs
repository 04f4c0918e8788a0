//! A folder that does not exist is created only when a statement needs it, so that a mistyped path
//! leaves nothing behind. Until then an empty database in memory stands in for it.

use std::io::ErrorKind;
use std::path::Path;

use siltdb::script::Part;

use crate::shell::Setting;
use crate::shell::sql::{significant_tokens, starts_with_any};

/// Whether opening `location` with `settings` would create a folder.
pub fn would_create(location: &str, settings: &[Setting]) -> bool {
    let is_path = !location.is_empty() && location != ":memory:" && !location.contains("://");
    let absence = Path::new(location).symlink_metadata().err().map(|error| error.kind());
    let chooses_access = settings.iter().any(|(name, _)| name.eq_ignore_ascii_case("access"));
    is_path && absence == Some(ErrorKind::NotFound) && !chooses_access
}

/// Whether `part` surely changes nothing in an empty database, nor in its connection.
pub fn only_reads(part: &Part) -> bool {
    if part.is_command() {
        return !part.text.starts_with(".import");
    }
    let queries = ["(", "select", "from", "values", "table", "with", "explain", "summarize"];
    let others = ["show", "describe", "exit", "quit"];
    let changes = ["into", "set_config", "insert", "update", "delete", "merge", "create"];
    (starts_with_any(&part.text, &queries) || starts_with_any(&part.text, &others))
        && !significant_tokens(&part.text).any(|token| token.is_any(&changes))
}
