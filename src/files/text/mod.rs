//! The text formats, between bytes and cells that have no types yet.
//!
//! [`window`] decodes a file a piece at a time. [`csv`], [`json`] and [`pg_text`] each cut that text
//! into the same [`cells`], so that inference and conversion are written once. [`writer`] goes the
//! other way, for all three.

pub(super) mod cells;
pub(super) mod csv;
pub(super) mod formulas;
pub(super) mod json;
pub(super) mod pg_text;
pub(super) mod window;
pub(super) mod writer;
