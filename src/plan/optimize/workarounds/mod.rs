pub(crate) mod dependencies;
pub(crate) mod guard;
pub(crate) mod projection_chains;
pub(crate) mod window_text;
