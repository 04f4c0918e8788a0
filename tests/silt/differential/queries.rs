//! Random queries: joins, groups, windows, set operations and subqueries, correlated at any depth.

use std::ops::Range;

use fastrand::Rng;

use super::tables::{COLUMNS, Kind, TABLES};

pub struct Query {
    pub sql: String,
    /// Whether the order of the rows is determined.
    pub ordered: bool,
}

#[derive(Clone)]
pub struct Column {
    pub sql: String,
    pub kind: Kind,
}

pub struct Generator {
    pub random: Rng,
    /// Whether to use what PostgreSQL has and SQLite lacks.
    pub postgres: bool,
    /// The columns of each query around the point being written, outermost first.
    pub scopes: Vec<Vec<Column>>,
    /// How many more subqueries the statement may have.
    budget: u8,
    aliases: usize,
}

impl Generator {
    pub fn new(random: Rng, postgres: bool) -> Self {
        Self { random, postgres, scopes: Vec::new(), budget: 0, aliases: 0 }
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// What `write` gives, or sometimes nothing.
    pub fn maybe(&mut self, percent: u8, write: impl FnOnce(&mut Self) -> String) -> String {
        if self.chance(percent) { write(self) } else { String::new() }
    }

    pub fn list(&mut self, lengths: Range<usize>, item: impl Fn(&mut Self) -> String) -> String {
        (0..self.random.usize(lengths)).map(|_| item(self)).collect::<Vec<_>>().join(", ")
    }

    /// Whether another subquery is allowed. Asking uses it up.
    pub fn may_nest(&mut self) -> bool {
        self.budget.checked_sub(1).map(|left| self.budget = left).is_some()
    }

    /// The databases disagree on where nulls go by default.
    pub fn direction(&mut self) -> String {
        format!("{} NULLS {}", self.pick(&["ASC", "DESC"]), self.pick(&["FIRST", "LAST"]))
    }

    fn alias(&mut self) -> String {
        self.aliases += 1;
        format!("r{}", self.aliases)
    }

    fn kinds(&mut self) -> Vec<Kind> {
        (0..self.random.usize(1..4)).map(|_| self.kind()).collect()
    }

    pub fn statement(&mut self) -> Query {
        (self.budget, self.aliases) = (self.random.u8(..6), 0);
        let (kinds, ordered) = (self.kinds(), self.chance(30));
        let mut sql = self.body(&kinds);
        if ordered {
            sql += &self.order_by(kinds.len());
            sql += &self.maybe(50, Self::limit);
        }
        Query { sql, ordered }
    }

    /// A query with columns `c0`, `c1` and so on of these kinds.
    pub fn query(&mut self, kinds: &[Kind]) -> String {
        self.body(kinds) + &self.maybe(15, |g| g.order_by(kinds.len()) + &g.limit())
    }

    /// A query of one column and at most one row.
    pub fn single_value(&mut self, kind: Kind) -> String {
        if self.chance(40) {
            return format!("{}{} LIMIT 1", self.body(&[kind]), self.order_by(1));
        }
        let source = self.source();
        let value = self.aggregate(kind, false);
        let having = self.maybe(15, |g| format!(" HAVING {}", g.aggregate(Kind::Boolean, false)));
        self.scopes.pop();
        // A column that the source lacks makes a constant of the aggregate, and that needs the limit.
        let limit = if value.starts_with('(') { " LIMIT 1" } else { "" };
        format!("SELECT {value} {source}{having}{limit}")
    }

    fn order_by(&mut self, width: usize) -> String {
        let keys: Vec<_> = (1..=width).map(|n| format!("{n} {}", self.direction())).collect();
        format!(" ORDER BY {}", keys.join(", "))
    }

    fn limit(&mut self) -> String {
        format!(" LIMIT {}{}", self.random.u8(..5), self.maybe(30, |_| " OFFSET 1".to_owned()))
    }

    fn body(&mut self, kinds: &[Kind]) -> String {
        if !(self.chance(12) && self.may_nest()) {
            return self.select(kinds);
        }
        let operators =
            ["UNION", "UNION ALL", "INTERSECT", "EXCEPT", "INTERSECT ALL", "EXCEPT ALL"];
        let operator = self.pick(&operators[..if self.postgres { 6 } else { 4 }]);
        format!("{} {operator} {}", self.select(kinds), self.select(kinds))
    }

    fn select(&mut self, kinds: &[Kind]) -> String {
        let source = self.source();
        let groups = self.maybe(25, Self::group_by);
        let output = |(n, kind): (usize, &Kind)| match kind {
            Kind::Integer if n == 0 && self.chance(7) => {
                format!("{} AS c0", self.positional_window())
            }
            Kind::Integer if self.chance(10) => format!("{} AS c{n}", self.window()),
            _ => format!("{} AS c{n}", self.expr(*kind, 2)),
        };
        let outputs: Vec<_> = kinds.iter().enumerate().map(output).collect();
        self.scopes.pop();
        let distinct = self.maybe(15, |_| "DISTINCT ".to_owned());
        format!("SELECT {distinct}{} {source}{groups}", outputs.join(", "))
    }

    /// Also makes the keys and some aggregates the only columns of the innermost scope.
    fn group_by(&mut self) -> String {
        let level = self.scopes.len() - 1;
        let mut keys = self.random.choose_multiple(self.scopes[level].clone(), 2);
        keys.truncate(self.random.usize(1..3));
        let list = keys.iter().map(|key| key.sql.as_str()).collect::<Vec<_>>().join(", ");
        let kind = self.kind();
        let aggregates =
            [Kind::Integer, kind].map(|kind| Column { sql: self.aggregate(kind, false), kind });
        // SQLite has no aggregates of an outer query inside a subquery's own clauses.
        let usable = aggregates.into_iter().filter(|_| self.postgres || self.budget == 0);
        self.scopes[level] = keys.into_iter().chain(usable).collect();
        let sets =
            if self.postgres && self.chance(15) { self.pick(&["ROLLUP", "CUBE"]) } else { "" };
        let list = if sets.is_empty() { list } else { format!("{sets} ({list})") };
        format!(" GROUP BY {list}{}", self.maybe(35, |g| format!(" HAVING {}", g.condition(1))))
    }

    /// `FROM` and `WHERE`. Leaves their columns as a new scope.
    fn source(&mut self) -> String {
        let (mut sql, columns) = self.table();
        self.scopes.push(columns);
        for _ in 0..self.pick(&[0, 0, 0, 0, 1, 1, 2]) {
            sql += &self.join();
        }
        let level = self.scopes.len() - 1;
        let mut conditions = Vec::new();
        if level > 0 && self.chance(55) {
            conditions.extend(self.link(level - 1, level));
        }
        while conditions.len() < 3 && self.chance(if conditions.is_empty() { 65 } else { 25 }) {
            conditions.push(self.condition(2));
        }
        let clause = if conditions.is_empty() { "" } else { " WHERE " };
        format!("FROM {sql}{clause}{}", conditions.join(" AND "))
    }

    /// An equality between columns of two scopes.
    fn link(&mut self, a: usize, b: usize) -> Option<String> {
        let kind = self.kind();
        Some(format!("{} = {}", self.column_at(a, kind)?, self.column_at(b, kind)?))
    }

    fn join(&mut self) -> String {
        let kind = self.pick(&["INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL", "CROSS"]);
        let lateral = self.postgres
            && !matches!(kind, "RIGHT" | "FULL")
            && self.chance(25)
            && self.may_nest();
        let level = self.scopes.len() - 1;
        let left = self.scopes[level].clone();
        let (table, right) = if lateral {
            let (subquery, columns) = self.derived();
            (format!("LATERAL {subquery}"), columns)
        } else {
            self.scopes.pop();
            let table = self.table();
            self.scopes.push(left.clone());
            table
        };
        self.scopes.push(right.clone());
        let link = self.link(level, level + 1).filter(|_| kind == "FULL" || self.chance(80));
        self.scopes.truncate(level);
        self.scopes.push([left, right].concat());
        let on = match link {
            _ if kind == "CROSS" => String::new(),
            Some(link) => {
                format!(" ON {link}{}", self.maybe(30, |g| format!(" AND {}", g.condition(1))))
            }
            None => format!(" ON {}", self.condition(1)),
        };
        format!(" {kind} JOIN {table}{on}")
    }

    fn table(&mut self) -> (String, Vec<Column>) {
        if self.chance(18) && self.may_nest() {
            return self.derived();
        }
        let (table, alias) = (self.pick(&TABLES), self.alias());
        let known = COLUMNS.into_iter().filter(|(.., kind)| self.postgres || *kind != Kind::Enum);
        let columns: Vec<_> =
            known.map(|(name, _, kind)| Column { sql: format!("{alias}.{name}"), kind }).collect();
        if !self.chance(8) {
            return (format!("{table} {alias}"), columns);
        }
        let (other, kind) = (self.pick(&TABLES), self.pick(&["INNER", "LEFT", "RIGHT", "FULL"]));
        let join = format!("{table} u {kind} JOIN {other} v USING (a, s)");
        let rest = "u.id, v.b, u.n, v.p, u.d, v.x, u.e, v.g";
        (format!("(SELECT a, s, {rest} FROM {join}) {alias}"), columns)
    }

    fn derived(&mut self) -> (String, Vec<Column>) {
        let (kinds, alias) = (self.kinds(), self.alias());
        let mut query = self.query(&kinds);
        if self.chance(20) {
            query = format!("WITH w AS ({query}) SELECT * FROM w UNION ALL SELECT * FROM w");
        } else if kinds == [Kind::Integer] && self.chance(50) {
            let start = format!("SELECT CAST(c0 AS INTEGER) FROM ({query}) q");
            let next = format!("SELECT min(n) FROM {} WHERE id > c0", self.pick(&TABLES));
            query = format!(
                "WITH RECURSIVE w (c0) AS ({start} UNION SELECT ({next}) FROM w) SELECT * FROM w"
            );
        }
        let column = |(n, kind)| Column { sql: format!("{alias}.c{n}"), kind };
        (format!("({query}) {alias}"), kinds.into_iter().enumerate().map(column).collect())
    }
}
