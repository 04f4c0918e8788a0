//! Late materialization: reading most columns only for the rows that survive a sort and a limit.
//!
//! ```text
//! Limit 1                           Nested loop
//!   Sort: total                       Limit 1
//!     Index scan: all columns           Sort: total
//!                                         Index scan: the key and total
//!                                     Key lookup: the other columns
//! ```

use std::sync::Arc;

use super::operator::{JoinKind, Operator, Scan, Step};
use super::path::{Choices, Path, Probe};
use super::scalar::{Scalar, Slot};
use crate::catalog::Table;
use crate::catalog::key::KeyKind;
use crate::value::Field;

/// Rewrites each such limit in `operator`. `is_read` says which slots anything reads.
pub(super) fn read_late(
    operator: &mut Operator,
    tables: &[(Arc<Table>, u64)],
    is_read: &mut [bool],
) {
    for input in operator.inputs_mut() {
        read_late(input, tables, is_read);
    }
    if let Some(lookup) = split_off_lookup(operator, tables, is_read) {
        let lookup = Operator { slots: operator.slots.clone(), step: Step::Scan(lookup.into()) };
        operator.step = Step::Join(JoinKind::Inner, operator.clone().into(), lookup.into());
    }
}

/// Takes from the scan beneath `limit` the columns that only later operators read, and gives the
/// lookup that reads them instead.
fn split_off_lookup(
    limit: &mut Operator,
    tables: &[(Arc<Table>, u64)],
    is_read: &mut [bool],
) -> Option<Scan> {
    let (mut early, mut has_subquery) = (Vec::<Slot>::new(), false);
    limit.visit_scalars(&mut |scalar| {
        has_subquery |= scalar.has_subquery();
        scalar.visit(&mut |part| {
            if let Scalar::Slot(slot) = part {
                early.push(*slot);
            }
        });
    });
    let Step::Limit { input, .. } = &mut limit.step else { return None };
    let Step::Sort { input, carried, .. } = &mut input.step else { return None };
    let scan = input.as_scan().filter(|scan| scan.is_mostly_discarded && !has_subquery)?;
    let table = Some(&tables[scan.table].0).filter(|table| table.sharding.is_none())?;
    let key: Vec<Field> = table.schema.key_fields().cloned().collect();
    let key_slots = key.iter().map(|field| scan.slot_of(field)).collect::<Option<Vec<_>>>()?;
    early.extend(&key_slots);

    let all = scan.slots.iter().copied().zip(scan.columns.iter().cloned());
    let (late, kept): (Vec<_>, Vec<_>) =
        all.partition(|(slot, _)| is_read[*slot] && !early.contains(slot));
    if late.is_empty() {
        return None;
    }
    (scan.slots, scan.columns) = kept.into_iter().unzip();
    let (slots, columns): (Vec<_>, _) = late.into_iter().unzip();
    carried.retain(|slot| !slots.contains(slot));
    key_slots.iter().for_each(|&slot| is_read[slot] = true);
    let equal =
        key_slots.into_iter().map(|slot| Choices::Values(vec![Scalar::Slot(slot)])).collect();
    let probes = vec![Probe { equal, ..Probe::default() }];
    let paths = vec![Path { kind: KeyKind::Primary, columns: key, is_unique: true, probes }];
    Some(Scan { columns, slots, paths, narrower: Vec::new(), ..scan.clone() })
}
