//! The leaf of a physical plan: the node that scans a table.
//!
//! Planning narrows the work: a few keys or index entries are simply looked up, and otherwise
//! blocks are pruned by key range and statistics ([`prune`]). The node then reads the remaining
//! blocks of every layer side by side, each minus its dead rows ([`read`]). A full-text or vector
//! index narrows the blocks further, to single rows ([`search`]).

mod blocks;
mod changes;
mod node;
mod prune;
mod read;
mod search;
#[cfg(feature = "distributed")]
pub(crate) mod shipped;
mod stream;
mod view_log;

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;

pub(crate) use self::changes::{changes, changes_in_shards};
pub(crate) use self::view_log::view_log;
use crate::error::Result;
use crate::plan::source::{ScanPlanner, TableSource, conditions};
use crate::table::Access;
use crate::value::FieldId;
use crate::value::array::build;

/// Has each table give a scan that runs in this process.
pub(super) fn planner() -> ScanPlanner {
    ScanPlanner(Box::new(|source, session, projection, filters| {
        let (props, cores) = (session.execution_props(), session.config().target_partitions());
        Ok(Arc::new(plan(&source, props, cores, projection, filters)?))
    }))
}

fn plan(
    source: &TableSource,
    props: &ExecutionProps,
    cores: usize,
    projection: Vec<usize>,
    filters: &[Expr],
) -> Result<node::ScanNode> {
    let conjuncts = filters.iter().map(|filter| read::Conjunct::compile(source, props, filter));
    let conjuncts = conjuncts.collect::<Result<Vec<_>>>()?;
    let conditions = conditions::of(filters, &source.fields);
    let (key, indexes) = (source.table.schema.key_ids(), source.table.indexed_fields()?);

    if let Some(access) = Access::choose(&key, &indexes, &conditions) {
        let needed =
            projection.iter().chain(conjuncts.iter().flat_map(|conjunct| &conjunct.columns));
        if let Some(input) = look_up(source, &access, needed.copied().collect())? {
            return node::ScanNode::new(source.clone(), projection, conjuncts, input, 1);
        }
    }
    let ranges = Access::by_key(&key, &conditions).map(|access| access.ranges);
    let mut selection = prune::blocks(source, ranges.as_deref(), &conjuncts)?;
    search::narrow(source, filters, &conjuncts, &mut selection)?;
    node::ScanNode::new(source.clone(), projection, conjuncts, ScanInput::Blocks(selection), cores)
}

fn look_up(
    source: &TableSource,
    access: &Access<'_>,
    mut needed: Vec<usize>,
) -> Result<Option<ScanInput>> {
    let mut found = Vec::new();
    for stack in source.stacks() {
        let Some(more) = access.fetch(stack)? else { return Ok(None) };
        found.extend(more);
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    needed.sort_unstable();
    needed.dedup();
    let fields: Vec<_> = needed.iter().map(|&i| source.fields[i].clone()).collect();
    let rows = found.iter().map(|(_, row)| row.values(&fields)).collect::<Result<Vec<_>>>()?;
    let mut columns = vec![None; source.fields.len()];
    for (i, (position, field)) in needed.into_iter().zip(&fields).enumerate() {
        columns[position] = Some(build(&field.ty, rows.iter().map(|row| &row[i]))?);
    }
    let ids: Option<Vec<FieldId>> =
        access.index.map(|fields| fields.iter().map(|field| field.id).collect());
    let index = source
        .table
        .indexes
        .iter()
        .find(|index| index.search.is_none() && Some(&index.fields) == ids.as_ref())
        .map(|i| &i.name);
    let foreign = source
        .table
        .foreign_keys
        .iter()
        .find(|key| Some(&key.fields) == ids.as_ref())
        .map(|k| &k.name);
    let through = index.or(foreign).map_or("key".into(), |name| format!("index {name}"));
    Ok(Some(ScanInput::Found { through, columns, rows: rows.len() }))
}

/// What is left to do once a scan is planned.
enum ScanInput {
    /// Rows that were looked up, with only the columns that are needed.
    Found {
        through: String,
        columns: Vec<Option<ArrayRef>>,
        rows: usize,
    },
    Blocks(blocks::SelectedBlocks),
}
