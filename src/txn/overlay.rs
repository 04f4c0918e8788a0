//! What a statement sees beyond its own transaction: temporary tables, and the search path.
//!
//! A connection's temporary tables are in a small database of their own, with transactions of its
//! own. A statement writes one of the two databases and may read both. While it runs, its
//! transaction has an *overlay*: the catalog that combines both, and a reader of the other one.
//! Without temporary tables or a search path there is no overlay.

use std::sync::Arc;

use super::Txn;
use super::reader::Reader;
use crate::catalog::{Catalog, Lifetime};
use crate::error::Result;

pub(super) struct Overlay {
    /// The lifetime of the objects that the transaction writes.
    lifetime: Lifetime,
    /// The transaction's own catalog when the statement began.
    own: Arc<Catalog>,
    combined: Arc<Catalog>,
    other: Option<Reader>,
}

impl Txn {
    /// Runs `statement` with the `combined` catalog, and with `other` for the tables that do not
    /// have this `lifetime`. If it fails, the caller must undo it.
    pub fn with_overlay<T>(
        &mut self,
        lifetime: Lifetime,
        combined: Arc<Catalog>,
        other: Option<Reader>,
        statement: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let own = self.home.catalog().clone();
        self.overlay = Some(Box::new(Overlay {
            lifetime,
            own: own.clone(),
            combined: combined.clone(),
            other,
        }));
        let outcome = statement(self);
        self.overlay = None;
        if outcome.is_ok() && !Arc::ptr_eq(&own, self.home.catalog()) {
            self.home.uncommitted_mut().catalog =
                Arc::new(self.home.catalog().part(lifetime, &combined)?);
        }
        outcome
    }

    /// The lifetime of the tables that the transaction can write.
    pub fn lifetime(&self) -> Lifetime {
        self.overlay.as_ref().map_or(Lifetime::Permanent, |overlay| overlay.lifetime)
    }

    /// The overlay, if the statement has not yet begun to change the catalog.
    fn unchanged_overlay(&self) -> Option<&Overlay> {
        self.overlay.as_deref().filter(|overlay| Arc::ptr_eq(&overlay.own, self.home.catalog()))
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        self.unchanged_overlay().map_or(self.home.catalog(), |overlay| &overlay.combined)
    }

    pub fn catalog_mut(&mut self) -> &mut Catalog {
        if let Some(Overlay { lifetime, own, combined, .. }) = self.unchanged_overlay() {
            let mut copy = Catalog::clone(combined);
            copy.next_id = own.next_id.max(lifetime.first_id());
            self.home.uncommitted_mut().catalog = Arc::new(copy);
        }
        Arc::make_mut(&mut self.home.uncommitted_mut().catalog)
    }

    /// `own`, which reads this transaction, with what the overlay adds.
    pub(super) fn overlaid(&self, own: Reader) -> Reader {
        let Some(Overlay { lifetime, other, .. }) = self.overlay.as_deref() else { return own };
        match (lifetime, other.clone()) {
            (Lifetime::Temporary, Some(permanent)) => {
                permanent.with(self.catalog().clone(), Some(own))
            }
            (_, temporary) => own.with(self.catalog().clone(), temporary),
        }
    }
}
