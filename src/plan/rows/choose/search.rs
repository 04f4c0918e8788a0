//! A text search that wants only its best matches, which a full-text index finds directly.
//!
//! ```sql
//! SELECT id, bm25(body, $1) AS score FROM t WHERE matches(body, $1) ORDER BY score DESC LIMIT 10
//! ```

use super::{Chooser, Costed};
use crate::plan::rows::operator::{Operator, RankedSearch, Step};
use crate::plan::rows::row_plan::cost;
use crate::plan::rows::scalar::{Function, Scalar};
use crate::value::Value;

impl Chooser<'_> {
    /// The plan for `node`, a limit on `input`, if that is such a search.
    pub(super) fn ranked_search(
        &self,
        node: &Operator,
        input: &Operator,
        skip: &Scalar,
        fetch: &Scalar,
    ) -> Option<Costed> {
        let Step::Sort { input, keys, .. } = &input.step else { return None };
        let Step::Compute(input, values) = &input.step else { return None };
        let Step::Filter(input, conditions) = &input.step else { return None };
        let Step::Scan(scan) = &input.step else { return None };
        let ([key], [Scalar::Call(Function::Matches, args)]) = (&keys[..], &conditions[..]) else {
            return None;
        };
        let [Scalar::Slot(column), query] = &args[..] else { return None };
        let (table, Some(_)) = &self.tables[scan.table] else { return None };
        let position = scan.slots.iter().position(|slot| slot == column)?;
        let index = table.text_index(scan.columns[position].id)?;

        let (mut queries, mut scores, mut others) = (vec![query.clone()], Vec::new(), Vec::new());
        for (slot, value) in values {
            match value {
                Scalar::Call(Function::Score, score) if score[0] == args[0] => {
                    queries.push(score[1].clone());
                    scores.push(*slot);
                }
                _ => others.push((*slot, value.clone())),
            }
        }
        let is_best_first = key.is_descending && scores.contains(&key.slot);
        let varies_by_row = queries.iter().any(|query| query.reads(&node.slots));
        if !is_best_first || varies_by_row || *skip != Scalar::Constant(Value::Null) {
            return None;
        }
        let search =
            RankedSearch { scan: (**scan).clone(), index, queries, count: fetch.clone(), scores };
        let mut operator =
            Operator { slots: node.slots.clone(), step: Step::RankedSearch(Box::new(search)) };
        if !others.is_empty() {
            let step = Step::Compute(Box::new(operator), others);
            operator = Operator { slots: node.slots.clone(), step };
        }
        let cost = f64::from(cost::BATCH_START) / 4.0;
        Some(Costed { operator, rows: 10.0, cost, startup: cost, pairs: 0.0, is_ordered: true })
    }
}
