//! The steps that a seed stands for. They do not depend on what any database answers.

use fastrand::Rng;
use siltdb::Value;

use super::schema::{Column, GENERATED, OUTSIDE_DOMAIN, Role, Table, names};
use super::template::{Effect, Template, Writer, fill};
use super::values::{literal, ordinary, stored, word};

pub const RUNS_PER_SCRIPT: u64 = 150;
/// How many templates take turns. Each is run about six times before a new one takes its place.
const LIVE_TEMPLATES: usize = 5;

pub struct Step {
    pub silt: String,
    pub postgres: String,
    /// How the database under test runs it, if not as text.
    pub prepared: Option<Call>,
    pub effect: Effect,
    pub is_from_template: bool,
}

pub struct Call {
    pub sql: String,
    pub parameters: Vec<Value>,
}

struct Script {
    random: Rng,
    tables: Vec<Table>,
    templates: Vec<Template>,
    steps: Vec<Step>,
    runs: u64,
    /// In a transaction, the tables as a rollback would leave them.
    before_transaction: Option<Vec<Table>>,
}

pub fn generate(seed: u64) -> Vec<Step> {
    let mut random = Rng::with_seed(seed);
    let rows = if seed.is_multiple_of(8) { 1500 } else { 80 };
    let tables = vec![
        Table::generate("single", 1, rows, &mut random),
        Table::generate("composite", random.usize(2..=3), 80, &mut random),
        Table::generate("keyless", 0, 50, &mut random),
    ];
    let (templates, steps) = (Vec::new(), Vec::new());
    let mut script = Script { random, tables, templates, steps, runs: 0, before_transaction: None };
    script.create_types();
    script.create_tables();
    script.load();
    while script.runs < RUNS_PER_SCRIPT {
        script.advance();
    }
    (0..script.tables.len()).for_each(|table| script.read_all(table));
    script.steps
}

impl Script {
    fn push(&mut self, silt: String, postgres: &str, effect: Effect) {
        let postgres = postgres.replace("TINYINT", "SMALLINT");
        self.steps.push(Step { silt, postgres, prepared: None, effect, is_from_template: false });
    }

    fn both(&mut self, sql: &str, effect: Effect) {
        self.push(sql.into(), sql, effect);
    }

    fn define(&mut self, sql: &str) {
        self.both(sql, Effect::Other);
    }

    fn maintain(&mut self, sql: &str) {
        self.push(sql.into(), "ANALYZE single, composite, keyless", Effect::Other);
    }

    /// The labels of the enum are in no order that their text has.
    fn create_types(&mut self) {
        let mut labels: Vec<_> = (0..40).map(|number| format!("'{}'", word(number))).collect();
        self.random.shuffle(&mut labels);
        for (kind, definition) in [
            ("TYPE", format!("word AS ENUM ({})", labels.join(", "))),
            ("DOMAIN", format!("usual AS INTEGER CHECK (VALUE <> {OUTSIDE_DOMAIN})")),
        ] {
            let temporary = format!("CREATE {kind} pg_temp.{definition}");
            self.push(format!("CREATE {kind} {definition}"), &temporary, Effect::Other);
        }
    }

    fn create_tables(&mut self) {
        for table in 0..self.tables.len() {
            let definition = self.tables[table].definition();
            let options =
                if self.tables[table].replaces { "" } else { " WITH (on_conflict = 'error')" };
            // Temporary tables leave PostgreSQL's database as it was.
            let temporary = format!("CREATE TEMPORARY TABLE {definition}");
            self.push(format!("CREATE TABLE {definition}{options}"), &temporary, Effect::Other);
            for is_unique in [true, false, false] {
                self.create_index(table, is_unique);
            }
        }
    }

    /// Leaves rows in the base, two generations and the memtable, each hiding some older ones.
    fn load(&mut self) {
        for maintenance in [Some("COMPACT"), Some("FLUSH"), Some("FLUSH"), None] {
            for table in 0..self.tables.len() {
                if maintenance == Some("COMPACT") {
                    self.add_rows(table, self.tables[table].rows);
                } else {
                    self.churn(table);
                }
            }
            if let Some(sql) = maintenance {
                self.maintain(sql);
            }
        }
    }

    fn add_rows(&mut self, table: usize, count: i64) {
        let (name, columns) = (&self.tables[table].name, &self.tables[table].given());
        let mut rows = Vec::new();
        for _ in 0..count {
            let row: Vec<_> =
                columns.iter().map(|c| literal(&stored(c, &mut self.random))).collect();
            rows.push(format!("({})", row.join(", ")));
        }
        let (columns, rows) = (names(columns), rows.join(", "));
        let sql = format!("INSERT INTO {name} ({columns}) VALUES {rows} ON CONFLICT DO NOTHING");
        self.both(&sql, Effect::Writes);
    }

    /// Deletes, changes and adds some rows.
    fn churn(&mut self, table: usize) {
        let (name, column) = (self.tables[table].name.clone(), self.plain_column(table).1);
        let (deleted, changed) = (self.random.u8(..10), self.random.u8(..5));
        let value = literal(&stored(&column, &mut self.random));
        self.both(&format!("DELETE FROM {name} WHERE c1 % 10 = {deleted}"), Effect::Writes);
        let update =
            format!("UPDATE {name} SET {} = {value} WHERE c1 % 5 = {changed}", column.name);
        self.both(&update, Effect::Writes);
        self.add_rows(table, self.tables[table].rows / 4);
    }

    fn read_all(&mut self, table: usize) {
        self.both(&format!("SELECT * FROM {}", self.tables[table].name), Effect::Reads);
    }

    fn advance(&mut self) {
        let table = self.random.usize(..self.tables.len());
        match self.random.u8(..100) {
            0..5 => self.begin_or_end(table),
            5..11 => self.change_schema(table),
            11..13 => self.add_rows(table, self.tables[table].rows / 2),
            13..15 => self.read_all(table),
            15..18 if self.before_transaction.is_none() => {
                let sql = self.random.choice(["FLUSH", "FLUSH", "FLUSH", "COMPACT"]).unwrap();
                self.maintain(sql);
            }
            18..32 => self.replace_template(),
            _ => self.run_template(),
        }
    }

    fn begin_or_end(&mut self, table: usize) {
        match self.before_transaction.take() {
            None => {
                self.before_transaction = Some(self.tables.clone());
                self.define("BEGIN");
                self.churn(table);
            }
            Some(_) if self.random.bool() => self.define("COMMIT"),
            Some(tables) => {
                self.tables = tables;
                self.define("ROLLBACK");
            }
        }
    }

    fn replace_template(&mut self) {
        // A template keeps the types that it was written for, and its constants must fit the
        // columns later too. So it does not rely on a widening that may be rolled back.
        let tables = self.before_transaction.as_ref().unwrap_or(&self.tables);
        let writer = Writer::new(tables, self.random.fork());
        let template = if self.random.u8(..3) == 0 { writer.write() } else { writer.query() };
        self.templates.push(template);
        if self.templates.len() > LIVE_TEMPLATES {
            self.templates.remove(0);
        }
    }

    fn run_template(&mut self) {
        while self.templates.len() < LIVE_TEMPLATES {
            self.replace_template();
        }
        let template = self.random.choice(&self.templates).unwrap();
        let parameters: Vec<_> = template.slots.iter().map(|s| s.draw(&mut self.random)).collect();
        self.steps.push(Step {
            silt: fill(&template.silt, &parameters),
            postgres: fill(&template.postgres, &parameters),
            prepared: self.random.bool().then(|| Call { sql: template.silt.clone(), parameters }),
            effect: template.effect,
            is_from_template: true,
        });
        self.runs += 1;
    }

    fn plain_column(&mut self, table: usize) -> (usize, Column) {
        let columns = self.tables[table].columns.iter().cloned().enumerate();
        let plain: Vec<_> = columns.filter(|(_, column)| column.is_plain()).collect();
        self.random.choice(plain).unwrap()
    }

    /// Afterwards every name is there again, so that the templates go on working.
    fn change_schema(&mut self, table: usize) {
        let name = self.tables[table].name.clone();
        let (position, column) = self.plain_column(table);
        match self.random.u8(..15) {
            0..3 => {
                let is_unique = self.random.u8(..4) == 0;
                self.create_index(table, is_unique);
            }
            3..5 if !self.tables[table].indexes.is_empty() => {
                let indexes = &mut self.tables[table].indexes;
                let index = indexes.swap_remove(self.random.usize(..indexes.len()));
                // Duplicates may have kept a unique index from being created.
                self.define(&format!("DROP INDEX IF EXISTS {}", index.name));
            }
            5 => {
                self.define(&format!("ALTER TABLE {name} RENAME TO renamed"));
                self.run_template();
                self.define(&format!("ALTER TABLE renamed RENAME TO {name}"));
            }
            6 => {
                self.define(&format!("ALTER TABLE {name} RENAME {} TO renamed", column.name));
                self.run_template();
                self.define(&format!("ALTER TABLE {name} RENAME renamed TO {}", column.name));
            }
            7 | 8 if column.name == GENERATED.0 => {
                self.without_generated(table, |script| script.replace_column(table, position));
            }
            7 | 8 => self.replace_column(table, position),
            9 => {
                let (added, next) = (self.steps.len(), word(self.random.i64(0..40)));
                self.define(&format!("ALTER TYPE word ADD VALUE '{added}' BEFORE '{next}'"));
            }
            10 => {
                let label = word(self.random.i64(0..5));
                self.define(&format!("ALTER TYPE word RENAME VALUE '{label}' TO 'renamed'"));
                (0..self.tables.len()).for_each(|table| self.read_all(table));
                self.define(&format!("ALTER TYPE word RENAME VALUE 'renamed' TO '{label}'"));
            }
            11 => self.without_generated(table, |script| script.churn(table)),
            _ => self.widen_column(table),
        }
    }

    fn create_index(&mut self, table: usize, is_unique: bool) {
        let name = format!("index_{}", self.steps.len());
        let sql = self.tables[table].add_index(name, is_unique, &mut self.random);
        self.define(&sql);
    }

    /// Drops the generated column, which takes its indexes along, and adds it again after `change`.
    fn without_generated(&mut self, table: usize, change: impl FnOnce(&mut Self)) {
        let old = self.tables[table].clone();
        let column = old.columns.iter().find(|column| column.role == Role::Generated).unwrap();
        self.tables[table].indexes.retain(|index| !index.reads(&old, &column.name));
        self.define(&format!("ALTER TABLE {} DROP {}", old.name, column.name));
        change(self);
        self.define(&format!("ALTER TABLE {} ADD {}", old.name, column.definition()));
    }

    /// Gives a column's name to a new column, while the old one and its indexes are still there.
    fn replace_column(&mut self, table: usize, position: usize) {
        let old = self.tables[table].clone();
        let (name, column) = (&old.name, &old.columns[position]);
        let default = literal(&ordinary(column, &mut self.random));
        self.define(&format!("ALTER TABLE {name} RENAME {} TO replaced", column.name));
        self.define(&format!("ALTER TABLE {name} ALTER replaced DROP NOT NULL"));
        self.define(&format!("ALTER TABLE {name} ADD {} DEFAULT {default}", column.definition()));
        // A replacing `INSERT` would clear the old column, which its upsert does not name.
        if !self.tables[table].replaces {
            (0..3).for_each(|_| self.run_template());
        }
        let (dropped, kept): (Vec<_>, _) =
            old.indexes.iter().cloned().partition(|index| index.reads(&old, &column.name));
        for index in dropped {
            self.define(&format!("DROP INDEX {}", index.name));
        }
        self.tables[table].indexes = kept;
        self.define(&format!("ALTER TABLE {name} DROP replaced"));
        self.churn(table);
    }

    fn widen_column(&mut self, table: usize) {
        let Table { name, columns, .. } = &mut self.tables[table];
        // Neither database changes the type of a column that a generated one reads.
        let free = columns.iter_mut().filter(|column| column.name != GENERATED.0);
        let narrow = free.filter_map(|c| Some((c.data_type.wider()?, c)));
        let Some((wider, column)) = self.random.choice(narrow.collect::<Vec<_>>()) else { return };
        column.data_type = wider;
        let sql = format!("ALTER TABLE {name} ALTER {} TYPE {}", column.name, wider.sql());
        self.define(&sql);
    }
}
