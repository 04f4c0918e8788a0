//! Templates of queries. One has a `LIMIT` only under an order that decides which rows it keeps.

use std::slice::from_ref;

use super::schema::Family;
use super::template::{Effect, Source, Template, Writer};
use super::values::Slot;

const DIRECTIONS: [&str; 8] =
    ["", "", "", " DESC", " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST"];

impl<'a> Writer<'a> {
    pub fn query(mut self) -> Template {
        let (body, order) = match self.random.u8(..16) {
            0..3 => self.aggregation(),
            3 => self.distinct(),
            4 => self.union_all(),
            5 | 6 => self.lateral(),
            _ => self.selection(),
        };
        if self.one_in(3) {
            return self.finish(body, Effect::Reads);
        }
        let sql = format!("{body} {order}{}", self.limit());
        if self.one_in(12) {
            return self.finish(format!("SELECT count(*) FROM ({sql}) AS counted"), Effect::Reads);
        }
        self.finish(sql, Effect::ReadsInOrder)
    }

    fn limit(&mut self) -> String {
        match self.random.u8(..8) {
            0 | 1 => String::new(),
            2 => format!(" OFFSET {}", self.slot(Slot::Count)),
            3 => format!(" LIMIT {} OFFSET {}", self.slot(Slot::Count), self.slot(Slot::Count)),
            4 => " LIMIT 3".into(),
            _ => format!(" LIMIT {}", self.slot(Slot::Count)),
        }
    }

    /// Terms mostly share one direction, as they must for an index to give their order.
    fn order_by(&mut self, terms: &[String]) -> String {
        let (shared, is_mixed) = (self.pick(&DIRECTIONS), self.one_in(5));
        let mut directed = Vec::new();
        for term in terms {
            directed
                .push(format!("{term}{}", if is_mixed { self.pick(&DIRECTIONS) } else { shared }));
        }
        format!("ORDER BY {}", directed.join(", "))
    }

    fn order_by_position(&mut self, outputs: usize) -> String {
        self.order_by(&(1..=outputs).map(|position| position.to_string()).collect::<Vec<_>>())
    }

    /// Follows the key or an index of the first source. Ties are broken by every source's key, or
    /// by `outputs` if one has none.
    pub fn total_order(&mut self, sources: &[Source], outputs: &[String]) -> String {
        let mut terms = sources[0].names(&sources[0].table.access_path(&mut self.random));
        for source in sources {
            let key = source.names(&source.table.key());
            for term in if key.is_empty() { outputs } else { &key[..] } {
                if !terms.contains(term) {
                    terms.push(term.clone());
                }
            }
        }
        self.order_by(&terms)
    }

    /// `FROM` and `WHERE`, over one to three tables.
    fn joined_sources(&mut self) -> (Vec<Source<'a>>, String) {
        let mut sources = vec![self.source()];
        let mut sql = format!("FROM {} {}", sources[0].table.name, sources[0].alias);
        for _ in 0..self.pick(&[0, 0, 0, 0, 1, 1, 2]) {
            let (outer, inner) = (self.pick(&sources), self.source());
            let (kind, link) = (self.pick(&["JOIN", "LEFT JOIN"]), self.link(&inner, &outer));
            sql += &format!(" {kind} {} {} ON {link}", inner.table.name, inner.alias);
            sources.push(inner);
        }
        if sources.len() > 2 || !self.one_in(6) {
            let filtered = if self.one_in(3) { self.pick(&sources) } else { sources[0].clone() };
            sql += &format!(" WHERE {}", self.condition(&filtered));
        }
        (sources, sql)
    }

    fn some_columns(&mut self, sources: &[Source], most: usize) -> Vec<String> {
        let mut names = Vec::new();
        for _ in 0..self.random.usize(1..=most) {
            let source = self.pick(sources);
            names.push(source.name(&self.any_column(&source)));
        }
        names
    }

    /// This and the three below give a query, and an `ORDER BY` that may follow it.
    fn selection(&mut self) -> (String, String) {
        let (sources, body) = self.joined_sources();
        let first = &sources[0];
        if self.one_in(4) {
            let order = self.total_order(&sources, &first.names(&first.table.columns));
            return (format!("SELECT {}.* {body}", first.alias), order);
        }
        let mut outputs = self.some_columns(&sources, 4);
        let mut sort_terms = outputs.clone();
        if self.one_in(4) {
            let inner = self.source();
            let subquery = if self.one_in(3) {
                let link = self.link(&inner, first);
                format!("(SELECT count(*) FROM {} {} WHERE {link})", inner.table.name, inner.alias)
            } else {
                let column = self.any_column(&inner);
                self.scalar_subquery(&inner, &column, first)
            };
            outputs.push(format!("{subquery} AS found"));
            sort_terms.push("found".into());
        }
        (format!("SELECT {} {body}", outputs.join(", ")), self.total_order(&sources, &sort_terms))
    }

    fn aggregation(&mut self) -> (String, String) {
        let (sources, mut body) = self.joined_sources();
        let mut outputs = Vec::new();
        if self.random.bool() {
            outputs = self.some_columns(&sources, 2);
            body += &format!(" GROUP BY {}", outputs.join(", "));
            if self.one_in(4) {
                body += &format!(" HAVING count(*) > {}", self.slot(Slot::Count));
            }
        }
        for _ in 0..self.pick(&[1, 1, 2, 3]) {
            let source = self.pick(&sources);
            outputs.push(self.aggregate(&source));
        }
        (format!("SELECT {} {body}", outputs.join(", ")), self.order_by_position(outputs.len()))
    }

    fn aggregate(&mut self, source: &Source) -> String {
        let column = self.any_column(source);
        let (name, family) = (source.name(&column), column.family());
        match self.random.u8(..10) {
            0..2 if family.has_extremes() => format!("min({name})"),
            2..4 if family.has_extremes() => format!("max({name})"),
            4..7 if family.is_number() => format!("sum({name})"),
            7 => format!("count({name})"),
            8 => format!("count(DISTINCT {name})"),
            _ => "count(*)".into(),
        }
    }

    fn distinct(&mut self) -> (String, String) {
        let (sources, body) = self.joined_sources();
        let outputs = self.some_columns(&sources, 2);
        let order = self.order_by_position(outputs.len());
        (format!("SELECT DISTINCT {} {body}", outputs.join(", ")), order)
    }

    fn union_all(&mut self) -> (String, String) {
        let (left, right) = (self.source(), self.source());
        let (ours, theirs) = self.pair(&left, &right);
        let mut branches = Vec::new();
        for (source, column) in [(left, ours), (right, theirs)] {
            let number = self.column(&source, |column| column.family() == Family::Integer);
            let outputs = source.names(&[column, number]);
            let condition = self.simple_condition(&source);
            let (list, table, alias) = (outputs.join(", "), &source.table.name, &source.alias);
            let mut branch = format!("SELECT {list} FROM {table} {alias} WHERE {condition}");
            if self.one_in(3) {
                let order = self.total_order(from_ref(&source), &outputs);
                branch = format!("({branch} {order} LIMIT {})", self.slot(Slot::Count));
            }
            branches.push(branch);
        }
        (branches.join(" UNION ALL "), self.order_by_position(2))
    }

    fn lateral(&mut self) -> (String, String) {
        let (outer, inner) = (self.source(), self.source());
        let condition = self.inner_condition(&inner, &outer);
        let body = format!("FROM {} {} WHERE {condition}", inner.table.name, inner.alias);
        let subquery = if self.one_in(3) {
            format!("SELECT {} AS v {body}", self.aggregate(&inner))
        } else {
            let output = inner.name(&self.any_column(&inner));
            let order = self.total_order(from_ref(&inner), from_ref(&output));
            format!("SELECT {output} AS v {body} {order} LIMIT {}", self.pick(&[1, 1, 3]))
        };
        let mut outputs = self.some_columns(from_ref(&outer), 2);
        outputs.push("side.v".into());
        let sql = format!(
            "SELECT {} FROM {} {} {} LATERAL ({subquery}) side ON true WHERE {}",
            outputs.join(", "),
            outer.table.name,
            outer.alias,
            self.pick(&["JOIN", "LEFT JOIN"]),
            self.simple_condition(&outer)
        );
        (sql, self.order_by_position(outputs.len()))
    }
}
