//! When each foreign key is checked: after every statement, or at the commit.

use super::ShardTxn;
use super::uncommitted::Uncommitted;
use crate::catalog::ForeignKey;
use crate::error::Result;
use crate::shard::Interrupt;
use crate::value::same_name;

impl ShardTxn {
    /// Whether statements leave `key` to the commit, as things stand.
    pub(super) fn is_deferred(&self, key: &ForeignKey) -> bool {
        let names_it = |name: &String| same_name(name, &key.name);
        let mut said = self.uncommitted.deferrals.iter().rev().filter(|_| key.deferrable);
        let last = said.find(|(name, _)| name.as_ref().is_none_or(names_it));
        last.map_or(key.deferred, |(_, deferred)| *deferred)
    }

    /// `SET CONSTRAINTS`, for the keys with these `names`, or for all if there are none. A key that
    /// is no longer deferred is checked at once.
    pub fn set_deferred(
        &mut self,
        names: &[&str],
        deferred: bool,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let said = &mut self.uncommitted_mut().deferrals;
        if names.is_empty() {
            *said = vec![(None, deferred)];
        }
        said.extend(names.iter().map(|name| (Some((*name).into()), deferred)));
        if deferred || self.foreign_keys.are_off {
            return Ok(());
        }
        let is_named =
            |key: &ForeignKey| names.is_empty() || names.iter().any(|n| same_name(n, &key.name));
        self.check_postponed(&|key| key.deferrable && is_named(key), interrupt)
    }

    /// Checks all that the transaction has done against the foreign keys that are `due`.
    pub(super) fn check_postponed(
        &mut self,
        due: &dyn Fn(&ForeignKey) -> bool,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        if !self.catalog().tables().flat_map(|table| &table.foreign_keys).any(due) {
            return Ok(());
        }
        let nothing = Uncommitted::empty(self.uncommitted.catalog.clone());
        self.checker(&nothing, interrupt).check_foreign_keys(due)?;
        if self.changed_catalog() { self.check_redefined_keys(due, interrupt) } else { Ok(()) }
    }
}
