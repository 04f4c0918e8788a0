//! Finding the live rows of a stack of layers.
//!
//! There are two ways to leave out a row that a newer layer has replaced. A [`lookup`] or a
//! [`cursor`] asks the newer layers for each key. A scan or a search reads each piece by itself, and
//! leaves out the positions in its bitmap of [`dead`] rows.

mod access;
mod cursor;
mod dead;
mod gather;
mod lookup;
mod scan;
pub(crate) mod text_search;
pub(crate) mod vector_search;

pub(crate) use access::{Access, Condition};
pub(crate) use dead::{DeadRowFinder, PlacedPiece, are_bitmaps_worth_storing, store_bitmaps};
pub(crate) use gather::Hits;
pub(crate) use scan::live_mask;
