//! Cursors beside a model.
