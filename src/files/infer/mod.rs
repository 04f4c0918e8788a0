//! What a text file does not say about itself.
//!
//! [`layout`] finds a CSV file's delimiter, titles and header from its first rows. [`profile`]
//! chooses each column's type from all of its values, never from a sample.

pub(super) mod layout;
pub(super) mod profile;
