//! DuckDB through its shell, one statement at a time. The pipe adds little to what each costs it.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::process::Command;

use siltdb::Value;

use super::engines::{Answer, Engine, Prepared, Row, load_csv, with_literals};
use crate::Result;
use crate::process::Process;

const END_OF_ANSWER: &str = "end-of-answer";

pub struct Duckdb {
    shell: RefCell<Process>,
    csv: PathBuf,
}

impl Duckdb {
    pub fn open(folder: &Path) -> Result<Self> {
        let mut command = Command::new("duckdb");
        command.args(["-bail", "-list", "-noheader", "-nullvalue", "NULL"]);
        let shell = Process::start(command.arg(folder.join("duckdb")))?;
        Ok(Self { shell: RefCell::new(shell), csv: folder.join("duckdb.csv") })
    }
}

impl Engine for Duckdb {
    fn name(&self) -> &'static str {
        "DuckDB"
    }

    fn script(&self, sql: &str) -> Result<()> {
        self.text(sql).map(drop)
    }

    /// The shell does not say how many rows a statement changed.
    fn text(&self, sql: &str) -> Result<Answer> {
        let cell =
            |text: &str| text.parse().map_or_else(|_| Value::Text(text.into()), Value::Integer);
        let (mut shell, mut answer) = (self.shell.borrow_mut(), Vec::new());
        shell.send(&format!("{sql};\n.print {END_OF_ANSWER}\n"))?;
        loop {
            match shell.line()?.as_str() {
                END_OF_ANSWER => return Ok(answer),
                line => answer.push(line.split('|').map(cell).collect()),
            }
        }
    }

    fn prepare(&self, sql: &str) -> Result<Prepared<'_>> {
        let sql = sql.to_owned();
        Ok(Box::new(move |values| self.text(&with_literals(&sql, values))))
    }

    fn load(&self, table: &str, columns: &str, rows: &mut dyn Iterator<Item = Row>) -> Result<()> {
        self.script(&format!("CREATE TABLE {table} ({columns})"))?;
        load_csv(self, &self.csv, table, rows)
    }

    fn settle(&self) -> Result<()> {
        self.script("CHECKPOINT")
    }
}
