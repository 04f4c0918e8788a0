//! Nearest-neighbour search: an index ([`hnsw`] or [`ivf_pq`]) proposes rows, and their exact
//! [`distance`] decides. Few vectors need no index, and are all compared ([`vectors`]).

mod centres;
mod distance;
mod equal;
pub(crate) mod hnsw;
pub(crate) mod ivf_pq;
mod vectors;

pub(crate) use equal::Groups;
pub(crate) use hnsw::Graph;
pub(crate) use ivf_pq::IvfPqIndex;
pub(crate) use vectors::{Allowed, EXACT_ROWS, Effort, Vectors, dimensions, vector_at};
