//! The tables of a script: their columns, keys and indexes.

use fastrand::Rng;

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    TinyInt,
    SmallInt,
    Integer,
    BigInt,
    Decimal,
    WideDecimal,
    Numeric,
    Double,
    Varchar,
    Text,
    Char,
    Date,
    Timestamp,
    Boolean,
    Uuid,
    Enum,
    Inet,
    /// An integer that may not be [`OUTSIDE_DOMAIN`].
    Domain,
}

pub const OUTSIDE_DOMAIN: i64 = 123_456;
/// The column that the generated one reads, and how.
pub const GENERATED: Computed = ("c1", "@c1 % 5 + 1");
const CONDITIONS: [Computed; 11] = [
    ("c1", "@c1 > 9"),
    ("c1", "@c1 IS NULL"),
    ("c1", "@c1 IN (1, 2, 3)"),
    ("c1", "@c1 = 4 AND @u2 IS NOT NULL"),
    ("c1", "@c1 <> 0"),
    ("e1", "@e1 = 'a'"),
    ("e1", "@e1 IN ('a', 'b') OR @e1 IS NULL"),
    ("e1", "@e1 >= 'b'"),
    ("t1", "@t1 LIKE 'a%'"),
    ("t1", "@t1 < 'b'"),
    ("g1", "@g1 <= 2"),
];
/// Each has the type of its column.
const EXPRESSIONS: [Computed; 7] = [
    ("c1", "(@c1 % 7)"),
    ("c1", "coalesce(@c1, 3)"),
    ("c1", "(@c1 / 2 - 1)"),
    ("e1", "coalesce(@e1, 'b')"),
    ("t1", "lower(@t1)"),
    ("t1", "substr(@t1, 1, 1)"),
    ("g1", "(@g1 * 2)"),
];

/// The name of a column, and SQL that reads it. `@` stands for a qualifier.
pub type Computed = (&'static str, &'static str);

pub fn unqualified((_, sql): Computed) -> String {
    sql.replace('@', "")
}

/// Types whose values are drawn alike. Widening a column keeps it in its family.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Integer,
    Decimal,
    Double,
    Text,
    Char,
    Date,
    Timestamp,
    Boolean,
    Uuid,
    Enum,
    Inet,
}

impl Family {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal | Self::Double)
    }

    pub fn compares_with(self, other: Self) -> bool {
        let is_moment = |family| matches!(family, Self::Date | Self::Timestamp);
        self == other
            || self.is_number() && other.is_number()
            || is_moment(self) && is_moment(other)
    }

    /// PostgreSQL has no `min` or `max` of the others.
    pub fn has_extremes(self) -> bool {
        !matches!(self, Self::Boolean | Self::Uuid)
    }
}

impl Type {
    /// Those that have enough values for a key. Integers are the most common in applications.
    const MANY_VALUED: [Self; 16] = [
        Self::Inet,
        Self::Domain,
        Self::SmallInt,
        Self::Integer,
        Self::Integer,
        Self::BigInt,
        Self::BigInt,
        Self::Decimal,
        Self::Numeric,
        Self::Double,
        Self::Varchar,
        Self::Text,
        Self::Char,
        Self::Date,
        Self::Timestamp,
        Self::Uuid,
    ];

    fn many_valued(random: &mut Rng) -> Self {
        random.choice(Self::MANY_VALUED).unwrap()
    }

    fn any(random: &mut Rng) -> Self {
        match random.u8(..10) {
            0 => Self::Boolean,
            1 => Self::TinyInt,
            2 => Self::Enum,
            _ => Self::many_valued(random),
        }
    }

    pub fn family(self) -> Family {
        match self {
            Self::TinyInt | Self::SmallInt | Self::Integer | Self::BigInt => Family::Integer,
            Self::Decimal | Self::WideDecimal | Self::Numeric => Family::Decimal,
            Self::Double => Family::Double,
            Self::Varchar | Self::Text => Family::Text,
            Self::Char => Family::Char,
            Self::Date => Family::Date,
            Self::Timestamp => Family::Timestamp,
            Self::Boolean => Family::Boolean,
            Self::Uuid => Family::Uuid,
            Self::Enum => Family::Enum,
            Self::Inet => Family::Inet,
            Self::Domain => Family::Integer,
        }
    }

    pub fn wider(self) -> Option<Self> {
        match self {
            Self::TinyInt => Some(Self::SmallInt),
            Self::SmallInt => Some(Self::Integer),
            Self::Integer => Some(Self::BigInt),
            Self::Decimal => Some(Self::WideDecimal),
            Self::Varchar => Some(Self::Text),
            _ => None,
        }
    }

    pub fn sql(self) -> &'static str {
        match self {
            Self::TinyInt => "TINYINT",
            Self::SmallInt => "SMALLINT",
            Self::Integer => "INTEGER",
            Self::BigInt => "BIGINT",
            Self::Decimal => "DECIMAL(8,2)",
            Self::WideDecimal => "DECIMAL(24,3)",
            Self::Numeric => "NUMERIC",
            Self::Double => "DOUBLE PRECISION",
            Self::Varchar => "VARCHAR(8)",
            Self::Text => "TEXT",
            Self::Char => "CHAR(8)",
            Self::Date => "DATE",
            Self::Timestamp => "TIMESTAMP",
            Self::Boolean => "BOOLEAN",
            Self::Uuid => "UUID",
            Self::Enum => "word",
            Self::Inet => "INET",
            Self::Domain => "usual",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Key,
    /// It may be part of a unique index.
    Unique,
    /// It is `NOT NULL`.
    Required,
    Optional,
    /// It is computed as [`GENERATED`] says.
    Generated,
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub data_type: Type,
    pub role: Role,
    /// How many ordinary values it is drawn from.
    pub spread: i64,
}

impl Column {
    pub fn family(&self) -> Family {
        self.data_type.family()
    }

    /// Whether rows can never clash on it.
    pub fn is_plain(&self) -> bool {
        matches!(self.role, Role::Required | Role::Optional)
    }

    pub fn definition(&self) -> String {
        let constraint = match self.role {
            Role::Required => " NOT NULL".into(),
            Role::Generated => format!(" GENERATED ALWAYS AS ({}) STORED", unqualified(GENERATED)),
            _ => String::new(),
        };
        format!("{} {}{constraint}", self.name, self.data_type.sql())
    }
}

#[derive(Clone)]
pub struct Index {
    pub name: String,
    /// Positions among the table's columns.
    pub columns: Vec<usize>,
    pub is_unique: bool,
    pub condition: Option<Computed>,
    /// What it has before its columns.
    pub expression: Option<Computed>,
}

impl Index {
    pub fn where_clause(&self) -> String {
        self.condition.map(|sql| format!(" WHERE {}", unqualified(sql))).unwrap_or_default()
    }

    /// What it is on, in brackets.
    pub fn parts(&self, table: &Table) -> String {
        let first = self.expression.map(|sql| unqualified(sql) + ", ").unwrap_or_default();
        format!("({first}{})", names(&table.columns_of(self)))
    }

    pub fn reads(&self, table: &Table, column: &str) -> bool {
        table.columns_of(self).iter().any(|own| own.name == column)
            || [self.condition, self.expression].iter().flatten().any(|(own, _)| *own == column)
    }
}

#[derive(Clone)]
pub struct Table {
    pub name: String,
    /// Those of the key come first.
    pub columns: Vec<Column>,
    pub indexes: Vec<Index>,
    /// About how many rows it has.
    pub rows: i64,
    /// Whether a plain `INSERT` replaces the row that has its key.
    pub replaces: bool,
}

impl Table {
    pub fn generate(name: &str, key_width: usize, rows: i64, random: &mut Rng) -> Self {
        let mut columns = Vec::new();
        let mut add = |name: String, data_type, role, spread| {
            columns.push(Column { name, data_type, role, spread });
        };
        for position in 1..=key_width {
            let (data_type, spread) = match key_width - position {
                0 => (Type::many_valued(random), rows * 2 / 4i64.pow(key_width as u32 - 1)),
                _ => (Type::any(random), 6),
            };
            add(format!("k{position}"), data_type, Role::Key, spread);
        }
        add("u1".into(), Type::many_valued(random), Role::Unique, rows * 4);
        add("u2".into(), Type::any(random), Role::Unique, 30);
        // With an integer in every table, any two can be joined.
        add("c1".into(), Type::Integer, Role::Optional, 20);
        add("c2".into(), Type::any(random), Role::Required, 12);
        for position in 3..=5 {
            add(format!("c{position}"), Type::any(random), Role::Optional, random.i64(8..40));
        }
        add("e1".into(), Type::Enum, Role::Optional, 5);
        add("t1".into(), Type::Text, Role::Optional, 30);
        add("g1".into(), Type::Integer, Role::Generated, 8);
        let replaces = key_width > 0 && random.bool();
        Self { name: name.into(), columns, indexes: Vec::new(), rows, replaces }
    }

    pub fn is_large(&self) -> bool {
        self.rows > 500
    }

    pub fn key(&self) -> Vec<Column> {
        self.columns.iter().filter(|column| column.role == Role::Key).cloned().collect()
    }

    /// The columns that take values.
    pub fn given(&self) -> Vec<Column> {
        self.columns.iter().filter(|column| column.role != Role::Generated).cloned().collect()
    }

    pub fn column(&self, name: &str) -> &Column {
        self.columns.iter().find(|column| column.name == name).unwrap()
    }

    pub fn columns_of(&self, index: &Index) -> Vec<Column> {
        index.columns.iter().map(|&position| self.columns[position].clone()).collect()
    }

    /// The columns of the key or of an index. Now and then, a column that may have neither.
    pub fn access_path(&self, random: &mut Rng) -> Vec<Column> {
        let key = self.key();
        match (random.u8(..10), random.choice(&self.indexes)) {
            (0..4, _) if !key.is_empty() => key,
            (0..9, Some(index)) => self.columns_of(index),
            _ => vec![random.choice(&self.columns).unwrap().clone()],
        }
    }

    /// What follows `CREATE TABLE`.
    pub fn definition(&self) -> String {
        let mut parts: Vec<_> = self.columns.iter().map(Column::definition).collect();
        if !self.key().is_empty() {
            parts.push(format!("PRIMARY KEY ({})", names(&self.key())));
        }
        format!("{} ({})", self.name, parts.join(", "))
    }

    /// Adds an index, and gives the statement that creates it.
    pub fn add_index(&mut self, name: String, is_unique: bool, random: &mut Rng) -> String {
        let mut columns: Vec<_> = (0..self.columns.len()).collect();
        if is_unique {
            let u1 = self.key().len();
            columns = if random.bool() { vec![u1] } else { vec![u1 + 1, u1] };
        } else {
            random.shuffle(&mut columns);
            columns.truncate(random.choice([1, 1, 2, 2, 3]).unwrap());
        }
        // No statement moves some rows into a unique index while it moves others out.
        let (condition, expression) = match is_unique {
            true => (Some(("u2", "@u2 IS NOT NULL")), Some(("u2", "(@u2 IS NULL)"))),
            false => (random.choice(CONDITIONS), random.choice(EXPRESSIONS)),
        };
        let [condition, expression] =
            [condition, expression].map(|sql| sql.filter(|_| random.u8(..3) == 0));
        let index = Index { name, columns, is_unique, condition, expression };
        let unique = if is_unique { "UNIQUE " } else { "" };
        let nulls = if is_unique && random.u8(..4) == 0 { " NULLS NOT DISTINCT" } else { "" };
        let (parts, condition) = (index.parts(self), index.where_clause());
        let sql = format!(
            "CREATE {unique}INDEX {} ON {} {parts}{nulls}{condition}",
            index.name, self.name
        );
        self.indexes.push(index);
        sql
    }
}

pub fn names(columns: &[Column]) -> String {
    columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ")
}
