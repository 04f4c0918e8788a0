//! Dropping the columns that nothing reads.

use std::sync::Arc;

use super::late_columns::read_late;
use super::operator::{JoinKind, Operator, Scan, Step};
use super::row_plan::{Output, RowPlan, SubqueryKind};
use super::scalar::{Scalar, Slot};
use crate::catalog::Table;

/// Leaves scans and sorts only the slots that are read later, and finds which outputs can be moved.
pub(super) fn prune(plan: &mut RowPlan) {
    let mut is_read = vec![false; plan.slot_names.len()];
    plan.outputs.iter().for_each(|output| is_read[output.slot] = true);
    for subquery in &plan.subqueries {
        if let SubqueryKind::Value(slot) | SubqueryKind::Any(_, slot) = subquery.kind {
            is_read[slot] = true;
        }
    }
    let mut note = |part: &Scalar| {
        if let Scalar::Slot(slot) = part {
            is_read[*slot] = true;
        }
    };
    for root in plan.subqueries.iter().map(|subquery| &subquery.root).chain([&plan.root]) {
        root.visit_scalars(&mut |scalar| scalar.visit(&mut note));
    }
    let subqueries = plan.subqueries.iter_mut().map(|subquery| &mut subquery.root);
    for root in subqueries.chain([&mut plan.root]) {
        read_late(root, &plan.tables, &mut is_read);
        keep_read(root, &plan.tables, &is_read);
    }

    let mut is_needed_later = vec![false; is_read.len()];
    for Output { slot, can_move } in plan.outputs.iter_mut().rev() {
        let is_repeated = std::mem::replace(&mut is_needed_later[*slot], true);
        *can_move = !is_repeated && is_written_for_each_row(&plan.root, *slot);
    }
}

fn keep_read(operator: &mut Operator, tables: &[(Arc<Table>, u64)], is_read: &[bool]) {
    let narrow = |scan: &mut Scan| {
        let all =
            std::mem::take(&mut scan.slots).into_iter().zip(std::mem::take(&mut scan.columns));
        (scan.slots, scan.columns) = all.filter(|(slot, _)| is_read[*slot]).unzip();
    };
    match &mut operator.step {
        Step::Scan(scan) => {
            narrow(scan);
            let schema = &tables[scan.table].0.schema;
            let key = schema.lone_integer_key().map(|position| schema.fields[position].id);
            if let Some(at) = scan.columns.iter().position(|column| Some(column.id) == key) {
                scan.columns.remove(at);
                scan.key_slot = Some(scan.slots.remove(at));
            }
        }
        Step::RankedSearch(search) => narrow(&mut search.scan),
        Step::Sort { carried, .. } => carried.retain(|&slot| is_read[slot]),
        _ => {}
    }
    operator.inputs_mut().into_iter().for_each(|input| keep_read(input, tables, is_read));
}

/// Whether `operator` fills `slot` anew before each row that it gives. The outer side of a join does
/// not: its values serve for all rows of the inner side.
fn is_written_for_each_row(operator: &Operator, slot: Slot) -> bool {
    match &operator.step {
        Step::Filter(input, _) | Step::Limit { input, .. } => is_written_for_each_row(input, slot),
        Step::Compute(input, values) => {
            values.iter().any(|(computed, _)| *computed == slot)
                || is_written_for_each_row(input, slot)
        }
        Step::Join(JoinKind::Inner | JoinKind::Left, _, inner) => {
            is_written_for_each_row(inner, slot)
        }
        Step::Join(..) | Step::Union(_) => false,
        Step::Values(_)
        | Step::Supplied
        | Step::Scan(_)
        | Step::RankedSearch(_)
        | Step::Aggregate(..)
        | Step::Sort { .. } => operator.slots.contains(&slot),
    }
}
