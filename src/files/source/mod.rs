//! Where the bytes of users' files come from and go to: the disk, a pipe, or an object store.
//!
//! An import reads a file more than once, so [`input`] first copies a pipe or an object to a
//! temporary file. An export must appear whole or not at all, which [`destination`] sees to.

mod atomic_file;
pub(super) mod destination;
pub(super) mod folders;
pub(super) mod input;
mod objects;
mod pattern;
