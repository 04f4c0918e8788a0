//! Loading 1,000 MB of TPC-H's `lineitem` from CSV into a keyed table, beside DuckDB.
//!
//! Each load is a whole process that creates the table, copies and closes its database.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use tpchgen::csv::LineItemCsv;
use tpchgen::generators::LineItemGenerator;

use crate::Result;
use crate::report::{agree, compare, repeat};
use crate::shell::Shell;

/// Scale 1 has 766 MB.
const SCALE: f64 = 1000.0 / 766.0;
const TABLE: &str = "CREATE TABLE lineitem (
    l_orderkey BIGINT, l_partkey BIGINT, l_suppkey BIGINT, l_linenumber INTEGER,
    l_quantity DECIMAL(15,2), l_extendedprice DECIMAL(15,2), l_discount DECIMAL(15,2),
    l_tax DECIMAL(15,2), l_returnflag TEXT, l_linestatus TEXT, l_shipdate DATE, l_commitdate DATE,
    l_receiptdate DATE, l_shipinstruct TEXT, l_shipmode TEXT, l_comment TEXT,
    PRIMARY KEY (l_orderkey, l_linenumber))";
const CHECK: &str =
    "SELECT count(*), sum(l_extendedprice), max(l_shipdate), sum(length(l_comment)) FROM lineitem;";

pub fn load(folder: &Path) -> Result<()> {
    let csv = folder.join("lineitem.csv");
    generate(&csv)?;
    let script =
        format!("SET memory_limit = '2GB'; {TABLE}; COPY lineitem FROM '{}';", csv.display());
    let work = format!("load {} MB of CSV", csv.metadata()?.len() / 1_000_000);
    repeat(folder, |folder| {
        let (silt, duckdb) = (Shell::silt(folder), Shell::duckdb(folder));
        let (ours, theirs) = (silt.run(&script)?, duckdb.run(&script)?);
        agree("the tables", silt.run(CHECK)?.output, duckdb.run(CHECK)?.output)?;
        compare(&work, (silt.name, ours.time), (duckdb.name, theirs.time));
        println!("  Silt took {} MB at most", ours.megabytes);
        Ok(())
    })
}

fn generate(path: &Path) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(file, "{}", LineItemCsv::header())?;
    for item in LineItemGenerator::new(SCALE, 1, 1) {
        writeln!(file, "{}", LineItemCsv::new(item))?;
    }
    Ok(file.into_inner()?.sync_all()?)
}
