//! The 99 queries of TPC-DS, on tables that declare no keys.
//!
//! `SILT_TPCDS` names a folder with three others. `schema` and `queries` are those of
//! `extension/tpcds/dsdgen` in DuckDB's repository, and `data` is made by
//! `tpcgen-cli tpcds parquet -s 1 --output-dir data`.

use std::path::{Path, PathBuf};

use super::Pair;
use crate::Result;

pub fn all_queries(folder: &Path) -> Result<()> {
    let Some(source) = std::env::var_os("SILT_TPCDS").map(PathBuf::from) else {
        println!("  left out, since SILT_TPCDS is not set");
        return Ok(());
    };
    let mut pair = Pair::open(folder)?;
    for entry in std::fs::read_dir(source.join("schema"))? {
        let path = entry?.path();
        let table = path.file_stem().ok_or("a table has no name")?.display().to_string();
        let data = source.join("data").join(&table).with_extension("parquet");
        let definition = std::fs::read_to_string(path)?;
        pair.prepare(&format!(
            "{definition}; INSERT INTO {table} SELECT * FROM '{}'",
            data.display()
        ))?;
    }
    pair.prepare("CHECKPOINT")?;
    // DuckDB is told to sort nulls and divide integers as PostgreSQL does.
    pair.consoles[1].ask(
        "SET default_null_order = nulls_last_on_asc_first_on_desc; SET integer_division = true",
    )?;
    for number in 1..=99 {
        let (work, path) = (format!("Q{number}"), source.join(format!("queries/{number:02}.sql")));
        let sql = std::fs::read_to_string(path)?;
        pair.time(&work, |pair| pair.ask(&work, &sql))?;
    }
    pair.print_summary();
    Ok(())
}
