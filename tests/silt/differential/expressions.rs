//! Random expressions of a wanted type. None can overflow, divide by zero or depend on row order.

use super::queries::Generator;
use super::tables::{Kind, literal};

const COMPARISONS: [&str; 8] = ["=", "=", "=", "<>", "<", "<=", ">", ">="];
const EXCLUSIONS: [&str; 6] =
    ["", "", "", " EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES"];

impl Generator {
    pub fn kind(&mut self) -> Kind {
        use Kind::{Boolean, Integer, Number, Text};
        if self.postgres && self.chance(12) {
            return Kind::Enum;
        }
        self.pick(&[Integer, Integer, Integer, Integer, Integer, Text, Boolean, Number])
    }

    /// A column of the query at `level`, counted from the outermost.
    pub fn column_at(&mut self, level: usize, kind: Kind) -> Option<String> {
        let fitting: Vec<_> = self.scopes[level].iter().filter(|c| c.kind == kind).collect();
        self.random.choice(fitting).map(|column| column.sql.clone())
    }

    fn leaf(&mut self, kind: Kind) -> String {
        let innermost = self.scopes.len() - 1;
        let column = match self.random.u8(..20) {
            0 => {
                return format!(
                    "CAST(NULL AS {})",
                    match kind {
                        Kind::Integer => "INTEGER",
                        Kind::Text => "TEXT",
                        Kind::Boolean => "BOOLEAN",
                        Kind::Number => "DECIMAL(6,1)",
                        Kind::Enum => "level",
                    }
                );
            }
            1..5 => None,
            5..10 => {
                let level = self.random.usize(..=innermost);
                self.column_at(level, kind)
            }
            _ => self.column_at(innermost, kind),
        };
        column.unwrap_or_else(|| format!("({})", literal(&mut self.random, kind)))
    }

    pub fn expr(&mut self, kind: Kind, depth: u8) -> String {
        if depth == 0 || (kind != Kind::Boolean && self.chance(50)) {
            return self.leaf(kind);
        }
        let depth = depth - 1;
        match (self.random.u8(..if kind == Kind::Boolean { 28 } else { 13 }), kind) {
            (0, _) => format!("coalesce({}, {})", self.expr(kind, depth), self.expr(kind, depth)),
            (1, _) => format!("nullif({}, {})", self.expr(kind, depth), self.expr(kind, depth)),
            (2, _) => {
                let (when, then) = (self.expr(Kind::Boolean, depth), self.expr(kind, depth));
                let otherwise = self.maybe(70, |g| format!(" ELSE {}", g.expr(kind, depth)));
                format!("CASE WHEN {when} THEN {then}{otherwise} END")
            }
            (3 | 4, _) if self.may_nest() => format!("({})", self.single_value(kind)),
            (9, _) => {
                let compared = self.kind();
                let [value, first, second] = [(); 3].map(|()| self.expr(compared, depth));
                let [a, b] = [(); 2].map(|()| self.leaf(kind));
                format!("CASE {value} WHEN {first} THEN {a} WHEN {second} THEN {b} END")
            }
            (10, _) if self.postgres => {
                let [a, b] = [(); 2].map(|()| self.expr(kind, depth));
                format!("{}({a}, {b})", self.pick(&["greatest", "least"]))
            }
            (_, Kind::Boolean) => self.condition(depth),
            (_, Kind::Enum) => self.leaf(kind),
            (11 | 12, _) => self.function(kind, depth),
            (_, Kind::Text) => format!("({} || {})", self.expr(kind, depth), self.leaf(kind)),
            (5, Kind::Integer) => {
                let (dividend, divisor) = (self.expr(kind, depth), self.leaf(kind));
                format!("({dividend} % nullif({divisor}, 0))")
            }
            (6, _) => format!("{}({})", self.pick(&["abs", "-"]), self.expr(kind, depth)),
            (7, _) => format!("({} * {})", self.expr(kind, depth), self.random.i8(-1..3)),
            _ => {
                let (left, right) = (self.expr(kind, depth), self.expr(Kind::Integer, depth));
                format!("({left} {} {right})", self.pick(&["+", "-"]))
            }
        }
    }

    /// A cast, a division or a call, whose operand may be of another kind.
    fn function(&mut self, kind: Kind, depth: u8) -> String {
        let integer = format!("CAST({} AS INTEGER)", self.expr(Kind::Integer, depth));
        let (divisor, text) = (self.leaf(Kind::Integer), self.leaf(Kind::Text));
        match (kind, self.random.u8(..3)) {
            (Kind::Text, 0) => format!("CAST({integer} AS TEXT)"),
            (Kind::Text, 1) => format!("substr({text}, 1, abs({integer}))"),
            (Kind::Text, _) => format!("replace({text}, 'a', {})", self.leaf(kind)),
            (Kind::Number, _) => format!("({integer} / 2.0)"),
            (_, 0) => format!("length({text})"),
            (_, 1) if self.postgres => {
                let later =
                    format!("DATE '2024-01-31' + {integer} % 30 * INTERVAL '1 month 1 day'");
                format!("CAST(extract(day FROM {later}) AS INTEGER)")
            }
            _ => {
                format!("CASE WHEN {divisor} <> 0 THEN {integer} / CAST({divisor} AS INTEGER) END")
            }
        }
    }

    pub fn condition(&mut self, depth: u8) -> String {
        let kind = self.kind();
        let (not, op) = (self.pick(&["", "NOT "]), self.pick(&COMPARISONS));
        let inner = depth.saturating_sub(1);
        let test = match self.random.u8(..22) {
            0..4 if depth > 0 => {
                let (left, right) = (self.condition(inner), self.condition(inner));
                format!("{left} {} {right}", self.pick(&["AND", "OR"]))
            }
            4 if depth > 0 => format!("NOT {}", self.condition(inner)),
            5 => format!("{} IS {not}NULL", self.expr(kind, depth)),
            6 => format!(
                "{} IS {not}DISTINCT FROM {}",
                self.expr(kind, inner),
                self.expr(kind, inner)
            ),
            7 => {
                let [value, low, high] = [(); 3].map(|()| self.expr(kind, inner));
                format!("{value} {not}BETWEEN {low} AND {high}")
            }
            8 => {
                let item = |g: &mut Self| match g.random.u8(..10) {
                    0 => "NULL".to_owned(),
                    1 => g.leaf(kind),
                    _ => literal(&mut g.random, kind),
                };
                let items = self.list(1..6, item);
                format!("{} {not}IN ({items})", self.expr(kind, inner))
            }
            9 => {
                let kinds = [kind, self.kind()];
                format!("{} {op} {}", self.row(&kinds), self.row(&kinds))
            }
            10 => format!(
                "{} {not}LIKE {}",
                self.expr(Kind::Text, inner),
                self.pick(&["'%'", "'a%'", "'_a'"])
            ),
            11 => format!(
                "{} IS {not}{}",
                self.expr(Kind::Boolean, depth),
                self.pick(&["TRUE", "FALSE"])
            ),
            12..14 if self.may_nest() => format!("{not}EXISTS ({})", self.query(&[kind])),
            14..18 if self.may_nest() => {
                let kinds = if self.chance(25) { vec![kind, self.kind()] } else { vec![kind] };
                let (row, rows) = (self.row(&kinds), self.query(&kinds));
                if self.postgres && self.chance(50) {
                    format!("{row} {op} {} ({rows})", self.pick(&["ANY", "ALL"]))
                } else {
                    format!("{row} {not}IN ({rows})")
                }
            }
            _ => format!("{} {op} {}", self.expr(kind, depth), self.expr(kind, inner)),
        };
        format!("({test})")
    }

    fn row(&mut self, kinds: &[Kind]) -> String {
        format!("({})", kinds.iter().map(|kind| self.expr(*kind, 1)).collect::<Vec<_>>().join(", "))
    }

    /// An aggregate of the innermost query. It reads one of that query's columns, or it would
    /// belong to an outer one.
    pub fn aggregate(&mut self, kind: Kind, in_window: bool) -> String {
        let level = self.scopes.len() - 1;
        let counted = self.kind();
        let (function, of) = match (kind, self.random.u8(..4)) {
            (Kind::Boolean, 0) if self.postgres => (self.pick(&["bool_and", "bool_or"]), kind),
            (Kind::Text, 0) if !in_window => ("string_agg", kind),
            (Kind::Boolean, _) => {
                return format!("({} > 1)", self.aggregate(Kind::Integer, in_window));
            }
            (Kind::Integer, 0) => ("count", counted),
            (Kind::Integer | Kind::Number, 1) => ("sum", kind),
            _ => (self.pick(&["min", "max"]), kind),
        };
        let Some(column) =
            self.column_at(level, of).filter(|_| kind != Kind::Integer || self.chance(80))
        else {
            return if kind == Kind::Integer { "count(*)".to_owned() } else { self.constant(kind) };
        };
        if function == "string_agg" {
            return format!("string_agg({column}, '-' ORDER BY {column} {})", self.direction());
        }
        let distinct = self.maybe(if in_window { 0 } else { 20 }, |_| "DISTINCT ".to_owned());
        let value = if self.chance(30) {
            format!("coalesce({column}, {})", self.expr(of, 1))
        } else {
            column
        };
        let filter = self.maybe(15, |g| format!(" FILTER (WHERE {})", g.condition(0)));
        format!("{function}({distinct}{value}){filter}")
    }

    pub fn constant(&mut self, kind: Kind) -> String {
        format!("({})", literal(&mut self.random, kind))
    }

    /// A window function that depends on the order of rows. Rows that tie in it are alike.
    pub fn positional_window(&mut self) -> String {
        let level = self.scopes.len() - 1;
        let mut columns = self.scopes[level].clone();
        self.random.shuffle(&mut columns);
        let keys: Vec<_> =
            columns.iter().map(|c| format!("{} {}", c.sql, self.direction())).collect();
        let partition =
            self.maybe(50, |_| format!("PARTITION BY {} ", columns[columns.len() - 1].sql));
        let value = self.column_at(level, Kind::Integer).unwrap_or_else(|| "1".to_owned());
        let call = match self.random.u8(..6) {
            0 => self.pick(&["row_number()", "ntile(3)"]).to_owned(),
            1 => format!("{}({value}, 2, 0)", self.pick(&["lag", "lead"])),
            2 => format!("{}({value})", self.pick(&["lag", "lead", "first_value", "last_value"])),
            3 => format!("nth_value({value}, 2)"),
            _ => format!("{}({value})", self.pick(&["sum", "count", "min", "max"])),
        };
        let frame = self.pick(&[
            "UNBOUNDED PRECEDING AND CURRENT ROW",
            "1 PRECEDING AND 1 FOLLOWING",
            "3 PRECEDING AND 2 PRECEDING",
            "1 FOLLOWING AND UNBOUNDED FOLLOWING",
        ]);
        let hole = self.pick(&EXCLUSIONS);
        format!("{call} OVER ({partition}ORDER BY {} ROWS BETWEEN {frame}{hole})", keys.join(", "))
    }

    /// A window function whose value is the same for any order of rows that tie.
    pub fn window(&mut self) -> String {
        let level = self.scopes.len() - 1;
        let (by, ordered_by) = (self.kind(), self.kind());
        let partition = self.column_at(level, by).filter(|_| self.chance(60));
        let mut window = partition.map_or(String::new(), |column| format!("PARTITION BY {column}"));
        if let Some(column) = self.column_at(level, ordered_by).filter(|_| self.chance(75)) {
            window += &format!(" ORDER BY {column} {}", self.direction());
            let units = if ordered_by == Kind::Integer {
                self.pick(&["RANGE", "GROUPS"])
            } else {
                "GROUPS"
            };
            let start = self.pick(&["UNBOUNDED PRECEDING", "2 PRECEDING", "CURRENT ROW"]);
            let end = self.pick(&["CURRENT ROW", "1 FOLLOWING", "UNBOUNDED FOLLOWING"]);
            window += &self.maybe(40, |g| {
                format!(" {units} BETWEEN {start} AND {end}{}", g.pick(&EXCLUSIONS))
            });
        }
        let call = if self.chance(30) {
            self.pick(&["rank()", "dense_rank()"]).to_owned()
        } else {
            self.aggregate(Kind::Integer, true)
        };
        format!("{call} OVER ({window})")
    }
}
