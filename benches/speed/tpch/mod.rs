//! TPC-H through the shells, beside DuckDB. Each step is a new process.

mod data;
mod queries;
#[cfg(feature = "distributed")]
pub mod workers;

use std::path::Path;

use self::queries::answers;
use crate::Result;
use crate::limits::in_256_mb;
use crate::report::{agree, compare, repeat};
use crate::shell::{Ran, Shell};

/// DuckDB divides and averages in floats.
const FLOAT_ERROR: f64 = 1e-5;

struct Both(Shell, Shell);

impl Both {
    fn time(&self, work: &str, script: &str) -> Result<(Ran, Ran)> {
        let (ours, theirs) = (self.0.run(script)?, self.1.run(script)?);
        compare(work, (self.0.name, ours.time), (self.1.name, theirs.time));
        Ok((ours, theirs))
    }

    /// Gives Silt's answers, once they agree with DuckDB's.
    fn query(&self, work: &str, passes: usize) -> Result<queries::Answers> {
        let (ours, theirs) = self.time(work, &queries::script()?.repeat(passes))?;
        let ours = answers(&ours.output);
        queries::compare(&ours, &answers(&theirs.output), |_| FLOAT_ERROR).map(|()| ours)
    }
}

pub fn scale_one(folder: &Path) -> Result<()> {
    let load = data::generate(folder, 1.0)?;
    repeat(folder, |folder| load_query_and_change(folder, &load))
}

fn load_query_and_change(folder: &Path, load: &str) -> Result<()> {
    let both = Both(Shell::silt(folder), Shell::duckdb(folder));
    both.time("load from Parquet", load)?;
    let answers = both.query("three passes of the 22 queries", 3)?;
    queries::compare_with_published(answers)?;
    println!("  all 22 answers are the published ones");

    both.0.run("ALTER DATABASE SET auto_compact = false;")?;
    both.time(
        "update a tenth of lineitem",
        "UPDATE lineitem SET l_quantity = l_quantity + 1 WHERE l_partkey % 10 = 0;",
    )?;
    both.query("three passes after it, not compacted", 3).map(drop)
}

/// At scale 0.1, with rows of the large tables in a memtable, in generations and in the base.
pub fn across_layers(folder: &Path) -> Result<()> {
    let both = Both(Shell::silt(folder), Shell::duckdb(folder));
    both.time("load from Parquet", &data::generate(folder, 0.1)?)?;
    both.0.run("ALTER DATABASE SET auto_compact = false; COMPACT;")?;
    let changes = |every: u32| {
        format!(
            "UPDATE lineitem SET l_discount = 0.06, l_shipdate = l_shipdate + 40 WHERE l_partkey % {every} = 0;
             DELETE FROM lineitem WHERE l_orderkey IN (SELECT o_orderkey FROM orders WHERE o_custkey % {every} = 1);
             DELETE FROM orders WHERE o_custkey % {every} = 1;
             UPDATE orders SET o_orderpriority = '1-URGENT', o_custkey = o_custkey + 1 WHERE o_orderkey % {every} = 2;
             UPDATE part SET p_size = 15, p_brand = 'Brand#23' WHERE p_partkey % {every} = 3;
             DELETE FROM partsupp WHERE ps_availqty % {every} = 4;
             UPDATE customer SET c_acctbal = c_acctbal * 2 WHERE c_custkey % {every} = 5;"
        )
    };
    both.time("updates and deletes", &[changes(7), changes(23), changes(499)].join("CHECKPOINT;"))?;
    let layered = "SELECT count(*) FROM (SELECT 1 FROM silt.layers GROUP BY table_name HAVING count(DISTINCT kind) = 3);";
    agree("the tables with all kinds of layer", both.0.run(layered)?.output.trim(), "5")?;
    both.query("the 22 queries", 1)?;
    println!("  all 22 answers are DuckDB's, with five tables in all kinds of layer");
    Ok(())
}

/// At scale 3 with `memory_limit = '256MB'`.
pub fn in_little_memory(folder: &Path) -> Result<()> {
    let (silt, duckdb) = (Shell::silt(folder), Shell::duckdb(folder));
    let (load, script) = (data::generate(folder, 3.0)?, queries::script()?);
    in_256_mb(&silt, "load", &load)?;
    let ours = in_256_mb(&silt, "the 22 queries", &script)?;
    let theirs = duckdb.run(&format!("{load} {script}"))?;
    queries::compare(&answers(&ours), &answers(&theirs.output), |_| FLOAT_ERROR)
}
