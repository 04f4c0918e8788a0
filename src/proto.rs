//! The stored formats, generated from `proto/`.

include!(concat!(env!("OUT_DIR"), "/silt.rs"));

/// The version of all stored formats together.
pub(crate) const FORMAT: u32 = 1;

/// What a query sends to workers.
#[cfg(feature = "distributed")]
pub(crate) mod worker {
    include!(concat!(env!("OUT_DIR"), "/silt.worker.rs"));
}
