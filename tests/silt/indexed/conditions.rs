//! Conditions, most of which a key or an index can serve, and the subqueries in them.

use super::schema::{Column, Family, Index};
use super::template::{Source, Writer};
use super::values::Slot;

const INEQUALITIES: [&str; 4] = ["<", "<=", ">", ">="];

impl Writer<'_> {
    /// A condition on one table, which may have subqueries.
    pub fn condition(&mut self, source: &Source) -> String {
        match self.random.u8(..12) {
            0 => self.subquery_test(source),
            1 | 2 => {
                format!("{} AND {}", self.simple_condition(source), self.subquery_test(source))
            }
            3 => format!("({} OR {})", self.seek(source), self.subquery_test(source)),
            _ => self.simple_condition(source),
        }
    }

    pub fn simple_condition(&mut self, source: &Source) -> String {
        match self.random.u8(..16) {
            0 | 1 => format!("({} OR {})", self.seek(source), self.seek(source)),
            2 | 3 => {
                let column = self.any_column(source);
                format!("{} AND {}", self.seek(source), self.range(source, &column))
            }
            4 => format!("NOT ({})", self.seek(source)),
            5..8 => self.row_comparison(source),
            8 => self.like(source),
            _ => self.seek(source),
        }
    }

    fn constant(&mut self, column: &Column) -> String {
        self.slot(Slot::Compared(column.clone()))
    }

    fn constants(&mut self, columns: &[Column]) -> String {
        columns.iter().map(|column| self.constant(column)).collect::<Vec<_>>().join(", ")
    }

    /// Fixes the first columns of the key or an index, and may bound the next.
    pub fn seek(&mut self, source: &Source) -> String {
        if self.one_in(4)
            && let Some(condition) = self.computed_seek(source)
        {
            return condition;
        }
        let path = source.table.access_path(&mut self.random);
        let fixed = self.random.usize(..=path.len());
        let mut parts: Vec<_> = path[..fixed].iter().map(|c| self.point(source, c)).collect();
        if fixed < path.len() && (fixed == 0 || self.random.bool()) {
            parts.push(self.range(source, &path[fixed]));
        }
        self.random.shuffle(&mut parts);
        parts.join(" AND ")
    }

    /// Aims at a partial index or one on an expression. Its constants may lead it there or not.
    fn computed_seek(&mut self, source: &Source) -> Option<String> {
        let indexes = source.table.indexes.iter();
        let computes = |index: &&Index| index.condition.or(index.expression).is_some();
        let computing = indexes.filter(computes).filter(|index| !index.is_unique);
        let index = self.random.choice(computing.collect::<Vec<_>>())?;
        let qualified =
            |sql: &str| format!("({})", sql.replace('@', &format!("{}.", source.alias)));
        let mut parts =
            Vec::from_iter(index.condition.map(|(read, sql)| match self.random.u8(..4) {
                0 | 1 => qualified(sql),
                2 => self.range(source, source.table.column(read)),
                _ => self.point(source, source.table.column(read)),
            }));
        parts.push(match index.expression {
            Some((read, sql)) => {
                let operator = self.pick(&["=", "<", ">="]);
                format!(
                    "{} {operator} {}",
                    qualified(sql),
                    self.constant(source.table.column(read))
                )
            }
            None => self.range(source, &source.table.columns[index.columns[0]]),
        });
        Some(parts.join(" AND "))
    }

    fn point(&mut self, source: &Source, column: &Column) -> String {
        let name = source.name(column);
        match self.random.u8(..16) {
            0 => format!("{name} IS NULL"),
            1 => format!("{name} IS NOT DISTINCT FROM {}", self.constant(column)),
            2 => format!("{} = {name}", self.constant(column)),
            3..7 => {
                let count = self.pick(&[1, 2, 3, 5, 40]);
                format!("{name} IN ({})", self.constants(&vec![column.clone(); count]))
            }
            _ => format!("{name} = {}", self.constant(column)),
        }
    }

    fn range(&mut self, source: &Source, column: &Column) -> String {
        let (name, operator) = (source.name(column), self.pick(&INEQUALITIES));
        if self.one_in(12) {
            return format!("{name} IS NOT NULL");
        }
        let bound = self.constant(column);
        match self.random.u8(..10) {
            0 => format!("{name} BETWEEN {bound} AND {}", self.constant(column)),
            1 | 2 => {
                let other = self.pick(&INEQUALITIES);
                format!("{name} {operator} {bound} AND {name} {other} {}", self.constant(column))
            }
            3 => format!("{bound} {operator} {name}"),
            4 => format!("{name} <> {bound}"),
            5 => format!("{name} NOT IN ({bound}, {})", self.constant(column)),
            _ => format!("{name} {operator} {bound}"),
        }
    }

    fn like(&mut self, source: &Source) -> String {
        // In PostgreSQL a pattern can match the padding of a `CHAR`, which Silt does not have.
        let is_text = |column: &Column| column.family() == Family::Text;
        if !source.table.columns.iter().any(is_text) {
            return self.seek(source);
        }
        let column = self.column(source, is_text);
        let operator = self.pick(&["LIKE", "LIKE", "LIKE", "NOT LIKE"]);
        format!("{} {operator} {}", source.name(&column), self.slot(Slot::Pattern))
    }

    /// The ways in which applications ask for the next page, or for several composite keys.
    fn row_comparison(&mut self, source: &Source) -> String {
        let mut path = source.table.access_path(&mut self.random);
        if path.len() == 1 {
            path.push(source.table.columns[0].clone());
        }
        let (names, operator) = (source.names(&path), self.pick(&INEQUALITIES));
        let row = names.join(", ");
        match self.random.u8(..6) {
            0 => format!("({row}) IN (({}), ({}))", self.constants(&path), self.constants(&path)),
            1 => format!("({row}) = ({})", self.constants(&path)),
            2 => {
                let (first, second) = (&names[0], &names[1]);
                let (at, after) = (self.constant(&path[0]), self.constant(&path[1]));
                let strict = &operator[..1];
                format!("({first} {strict} {at} OR {first} = {at} AND {second} {operator} {after})")
            }
            _ => format!("({row}) {operator} ({})", self.constants(&path)),
        }
    }

    /// A column of each table, such that the two can be compared. Most are of one family.
    pub fn pair(&mut self, inner: &Source, outer: &Source) -> (Column, Column) {
        loop {
            let (ours, theirs) = (self.any_column(inner), self.any_column(outer));
            let (family, other) = (ours.family(), theirs.family());
            let fits = family == other || family.compares_with(other) && self.one_in(4);
            if fits && family != Family::Boolean {
                return (ours, theirs);
            }
        }
    }

    /// Ties the rows of `inner` to a row of `outer`.
    pub fn link(&mut self, inner: &Source, outer: &Source) -> String {
        let (ours, theirs) = self.pair(inner, outer);
        let equality = format!("{} = {}", inner.name(&ours), outer.name(&theirs));
        match self.random.u8(..8) {
            0 | 1 => {
                let (ours, theirs) = self.pair(inner, outer);
                let operator = self.pick(&["=", "<", "<=", ">", "<>"]);
                format!("{equality} AND {} {operator} {}", inner.name(&ours), outer.name(&theirs))
            }
            2 => format!("{equality} AND {}", self.seek(inner)),
            _ => equality,
        }
    }

    /// The condition of a subquery, which is correlated more often than not.
    pub fn inner_condition(&mut self, inner: &Source, outer: &Source) -> String {
        match self.random.u8(..8) {
            0..3 => self.simple_condition(inner),
            3 => {
                let ((ours, theirs), operator) =
                    (self.pair(inner, outer), self.pick(&INEQUALITIES));
                format!("{} {operator} {}", inner.name(&ours), outer.name(&theirs))
            }
            _ => self.link(inner, outer),
        }
    }

    fn subquery_test(&mut self, outer: &Source) -> String {
        let inner = self.source();
        let (ours, theirs) = self.pair(&inner, outer);
        let (tested, not) = (outer.name(&theirs), self.pick(&["", "", "NOT "]));
        if self.one_in(3) {
            let operator = self.pick(&["=", "=", "<", ">="]);
            return format!("{tested} {operator} {}", self.scalar_subquery(&inner, &ours, outer));
        }
        let condition = self.inner_condition(&inner, outer);
        let body = format!("FROM {} {} WHERE {condition}", inner.table.name, inner.alias);
        if self.random.bool() {
            format!("{not}EXISTS (SELECT 1 {body})")
        } else {
            format!("{tested} {not}IN (SELECT {} {body})", inner.name(&ours))
        }
    }

    /// One value of `column`, or null.
    pub fn scalar_subquery(&mut self, inner: &Source, column: &Column, outer: &Source) -> String {
        let (name, mut body) =
            (inner.name(column), format!("FROM {} {}", inner.table.name, inner.alias));
        if !self.one_in(6) {
            body += &format!(" WHERE {}", self.inner_condition(inner, outer));
        }
        if column.family().has_extremes() && self.random.bool() {
            return format!("(SELECT {}({name}) {body})", self.pick(&["min", "max"]));
        }
        let order = self.total_order(std::slice::from_ref(inner), std::slice::from_ref(&name));
        format!("(SELECT {name} {body} {order} LIMIT 1)")
    }
}
