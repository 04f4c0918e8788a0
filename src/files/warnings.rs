//! What a statement has to say about files that it could read or write, but not without doubt.

use std::sync::Arc;

use parking_lot::Mutex;

/// A pattern may match thousands of files that all have the same flaw.
const MAX_WARNINGS: usize = 20;

/// The warnings of one statement. Each counts once, though a statement may be bound or run twice.
#[derive(Clone, Default)]
pub(crate) struct Warnings(Arc<Mutex<Vec<String>>>);

impl Warnings {
    pub fn add(&self, warning: String) {
        let mut warnings = self.0.lock();
        if warnings.len() <= MAX_WARNINGS && !warnings.contains(&warning) {
            let is_last = warnings.len() == MAX_WARNINGS;
            warnings.push(if is_last { "further warnings are left out".into() } else { warning });
        }
    }

    /// Ends the statement. Readers that outlive it go on with a list that nobody sees.
    pub fn take(&mut self) -> Vec<String> {
        match Arc::get_mut(&mut self.0) {
            Some(unshared) => std::mem::take(unshared.get_mut()),
            None => std::mem::take(self).0.lock().clone(),
        }
    }
}
