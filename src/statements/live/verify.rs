//! Comparing each live view with what its query gives.

use std::sync::Arc;

use super::compiled::CompiledView;
use super::stage::StageKeeper;
use super::{context, in_view, is_populated, keys};
use crate::catalog::Table;
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt::Cancellations;
use crate::statements::context::{ConnectionState, Context};
use crate::statements::instance::Instance;
use crate::statements::settings::Values;
use crate::store::Store;
use crate::txn::{ShardTxn, Txn};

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
            return Err(Error::new(
                ErrorKind::Corrupt,
                format!("{wrong} rows differ from the query's; use REFRESH MATERIALIZED VIEW"),
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::{Prepared, Session};
    use crate::shard::Durability;
    use crate::statements::context::Call;
    use crate::txn::Isolation;
    use crate::value::Value;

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
