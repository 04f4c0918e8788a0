//! Paths with `*`, `?` or `[…]`, which name several files or objects.

use crate::error::Error;

/// As in a Unix shell.
pub(super) const MATCHING: glob::MatchOptions = glob::MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

pub(super) fn is_pattern(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

/// `pattern`, in which the longest start that names a folder stands only for that folder.
pub(super) fn with_folders_escaped(pattern: &str, exists: impl Fn(&str) -> bool) -> String {
    let mut cuts = pattern.rmatch_indices('/').map(|(at, _)| pattern.split_at(at + 1));
    let found = cuts.find(|(folder, _)| is_pattern(folder) && exists(folder));
    found.map_or_else(|| pattern.into(), |(folder, rest)| glob::Pattern::escape(folder) + rest)
}

pub(super) fn bad_pattern(path: &str, error: glob::PatternError) -> Error {
    Error::invalid(format!("{path} is neither a file nor a pattern: {}", error.msg))
}
