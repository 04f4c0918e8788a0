//! Comparing each live view with what its query gives.

use std::sync::Arc;

use ahash::RandomState;

use super::compiled::{self, BindFor, CompiledStage, CompiledView};
use super::stage::StageKeeper;
use super::{context, in_view, is_populated, keys};
use crate::catalog::Table;
use crate::catalog::key::{Direction, KeyRange};
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt::Cancellations;
use crate::statements::context::{ConnectionState, Context};
use crate::statements::instance::Instance;
use crate::statements::settings::Values;
use crate::store::Store;
use crate::txn::{ShardTxn, Txn};
use crate::value::Value;
use crate::value::array::value_at;

/// A problem for each live view of the database whose rows are not those of its query.
pub(crate) fn verify(instance: Arc<Instance>) -> Result<Vec<Error>> {
    let txn = Txn::read_only(&instance.database)?;
    let (mut connection, stop) =
        (ConnectionState::new(instance), Cancellations::default().begin_statement());
    connection.settings = connection.instance.settings(&txn.catalog().settings, &Values::new())?;
    let cx = context(&connection, &txn, &stop);
    let views = txn.catalog().live_views().filter(|(view, _)| is_populated(view));
    let problem =
        |(view, _): (&Arc<Table>, _)| Some(check(&cx, &txn, view).err()?.context(in_view(view)));
    Ok(views.filter_map(problem).collect())
}

/// Each stage is computed from the stored rows of those before it, which were checked first.
fn check(cx: &Context<'_>, txn: &Txn, view: &Arc<Table>) -> Result<()> {
    let compiled = CompiledView::of(cx, view)?;
    for (number, stage) in compiled.stages.iter().enumerate() {
        // The database may be read-only, so the rows that are computed go to one in memory.
        let memory = Instance::open_at(Store::memory(), Values::new(), Values::new(), None)?;
        let (keeper, mut wrong) = (StageKeeper::new(cx, &compiled, number), 0_u64);
        let mut scratch = ShardTxn::scratch(&memory.database.home);
        keeper.compute(txn, &mut scratch)?;
        let stacks = (&txn.home.stack(&stage.table), &scratch.stack(&stage.table));
        keeper.compare(&stage.table, stacks, keys::comparable, &mut |_, _| {
            wrong += 1;
            Ok(())
        })?;
        if wrong > 0 {
            return Err(differs(&format!("{wrong} rows")));
        }
    }
    // The query itself rounds a sum of floats at each step, and so may rightly give other rows.
    let is_exact = !compiled.stages.iter().any(CompiledStage::sums_floats);
    if is_exact && digest_of_query(cx, view)? != digest_of_view(txn, view)? {
        return Err(differs("its rows"));
    }
    Ok(())
}

fn differs(what: &str) -> Error {
    let problem = format!("{what} differ from the query's; use REFRESH MATERIALIZED VIEW");
    Error::new(ErrorKind::Corrupt, problem)
}

/// The sum of these over some rows does not depend on their order.
fn hash_of(row: &[Value]) -> u128 {
    RandomState::with_seeds(1, 2, 3, 4).hash_one(keys::comparable(row)).into()
}

/// This runs the query as any other is run, with none of the code that keeps the view.
fn digest_of_query(cx: &Context<'_>, view: &Table) -> Result<u128> {
    let (query, mut digest) = (compiled::bind(cx, view, BindFor::Running)?, 0);
    let columns = query.columns().to_vec();
    for batch in cx.start_here(query)? {
        let batch = batch?;
        for position in 0..batch.num_rows() {
            let cells = batch.columns().iter().zip(&columns);
            let row: Vec<_> =
                cells.map(|(array, own)| value_at(array, position, &own.ty)).collect();
            digest += hash_of(&row);
        }
    }
    Ok(digest)
}

fn digest_of_view(txn: &Txn, view: &Table) -> Result<u128> {
    let (stack, mut digest) = (txn.home.stack(view), 0);
    let all = KeyRange::default();
    let mut cursor = stack.cursor(None, &all, Direction::Forward)?;
    while let Some(row) = cursor.advance()? {
        digest += hash_of(&row.values(&view.schema.fields[view.schema.visible()])?);
    }
    Ok(digest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::{Prepared, Session};
    use crate::shard::Durability;
    use crate::statements::context::Call;
    use crate::txn::Isolation;

    #[test]
    fn a_row_that_was_written_behind_the_views_back_is_found() {
        let instance = Instance::open(Store::memory(), Values::new()).unwrap();
        let (mut session, stop) = (Session::new(instance.clone()), Cancellations::default());
        for sql in [
            "CREATE TABLE t (id BIGINT PRIMARY KEY)",
            "CREATE MATERIALIZED VIEW v WITH (live = true) AS SELECT count(*) FROM t",
        ] {
            let prepared: Prepared = session.prepare(sql).unwrap();
            let run = |session: &mut Session, interrupter: &_| {
                session.execute(&prepared, Call { params: &[], interrupter })
            };
            session.guarded(&stop.begin_statement(), run).unwrap();
        }
        assert!(verify(instance.clone()).unwrap().is_empty());

        let mut txn = Txn::begin(&instance.database, Isolation::Snapshot).unwrap();
        let table = txn.catalog().tables().next().unwrap().clone();
        txn.home.put(&table, vec![Value::Integer(1)]).unwrap();
        txn.commit(Durability::Durable, &|_, _| Ok(()), &|| Ok(())).unwrap();
        let problems = verify(instance).unwrap();
        assert!(problems[0].to_string().contains("live view \"v\": 1 rows differ"), "{problems:?}");
    }
}
