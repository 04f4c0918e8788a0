//! What a text file or a sheet does not say about itself.
//!
//! [`delimiter`] and [`layout`] find its delimiter, titles and header from its first rows.
//! [`profile`] chooses each column's type from all of its values, never from a sample. [`strays`]
//! and [`last_rows`] change nothing that is read, and only find what deserves a warning.

pub(super) mod delimiter;
pub(super) mod last_rows;
pub(super) mod layout;
pub(super) mod profile;
pub(super) mod strays;
