//! Random expressions and queries in SQLite's SQL, over one table with every kind of column.
//!
//! Operands are picked with no regard for their types and are seldom put in brackets, since SQLite's
//! conversions and the binding of its operators are what a translation gets wrong. Floats are
//! fractions of a power of two, so that neither side's answer depends on rounding.

use fastrand::Rng;

/// As `sqlite3` would dump it.
pub const TABLE: &str = r#"
CREATE TABLE t (id INTEGER PRIMARY KEY, i INT, r REAL, s VARCHAR(9), n DECIMAL(8,2), b BOOLEAN,
  day DATE, at DATETIME, iso DATETIME, ms DATETIME, doc JSON, u, m MONEY, x BLOB,
  c TEXT COLLATE NOCASE);
INSERT INTO t VALUES(1,7,2.5,'Apple',3,1,'2024-01-31','2024-02-29 23:59:59','2024-03-04T10:00:00.250Z',1709546400000,'{"a":5,"b":[1,"x"]}',9,4,X'6162','APPLE');
INSERT INTO t VALUES(2,-3,-0.75,'12.5kg',2.25,0,'1999-12-31','1969-07-20 20:17:40','1999-01-01T00:00:00.000Z',946684800500,'{"a":"red","b":[]}',10,0.5,X'31','_b');
INSERT INTO t VALUES(3,0,4.0,'',-7,1,'2023-03-05','2024-01-31 00:00:00','2023-03-05T23:30:00.000Z',1678059000000,'{"a":2.5}',-1,25,X'','Zed');
INSERT INTO t VALUES(4,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO t VALUES(5,12,1024.125,'7',0,0,'2024-01-31','2000-01-01 12:00:00','2024-12-30T06:07:08.009Z',1735538828009,'{"a":null,"b":[true]}',7,-2.75,X'41','7');
INSERT INTO t VALUES(6,2,0.0,'é_Ü\%b',12.5,1,'2020-02-29','2023-12-31 08:30:05','2020-02-29T12:00:00.000Z',1582977600000,'[3, {"a": "7"}]',0,7,X'7a','b');
"#;

/// Each `@` is an operand. `;` separates the forms.
const COLUMNS: &str = "i;r;s;n;b;u;m;i;r;s;n;[s];t.i;rowid;day;at;iso;ms;x;c;c;upper(c)";
const LITERALS: &str = "0;1;2;3;-2;7;0.5;2.0;-1.25;NULL;'7';'apple';'2.5';'';' 3x';'a%';'2024-01-31';0x10;true;\"word\"";
const OPERATORS: &str = "@ + @;@ - @;@ * @;(@) / 4;i / (@ = 1);(@) / 2.0;@ % @;@ || @;@ & @;@ | @;\
    (@) << 2;(@) >> 1;- @;+ @;~ @;(NOT @);@ = @;@ == @;@ <> @;@ < @;@ <= @;@ > @;@ >= @;@ IS @;\
    @ IS NOT @;(@ IS NULL);(@ NOT NULL);(@ ISNULL);(@ IS TRUE);@ AND @;@ OR @;(@);(@);(@);\
    (@) BETWEEN (@) AND (@);(@ IN (@, @));(@ NOT IN (1, '7', 2.5));(@ IN (SELECT s FROM t));\
    (@ IN (SELECT i FROM t WHERE id < 4));@ LIKE @;@ NOT LIKE '%P_l%';@ LIKE '%\\%';\
    (@ LIKE '%!_ü%' ESCAPE '!');@ GLOB '[0-9A]*';@ NOT GLOB '*[^a-z]?';(@) = 'APPLE' COLLATE NOCASE;\
    CASE WHEN @ THEN @ ELSE @ END;CASE @ WHEN @ THEN @ END;CAST(@ AS INTEGER);CAST(@ AS REAL);\
    CAST(@ AS VARCHAR(2));CAST(@ AS NUMERIC);CAST(@ AS DATE);(SELECT s FROM t AS o ORDER BY r DESC);\
    EXISTS (SELECT 1 FROM t AS o WHERE o.i > t.n)";
const FUNCTIONS: &str = "coalesce(@, @);ifnull(@, @);nullif(@, @);iif(@, @, @);min(@, @);max(@, @, @);\
    typeof(@);length(@);upper(@);lower(@);trim(@);ltrim(@, 'A1');rtrim(@, @);replace(@, 'p', @);\
    instr(@, @);substr(@, @);substr(@, @, @);substr(@, -4);substr(@, 2, 3);substr(@, 0, 2);hex(@);\
    unicode(@);abs(@);round(@);round(@, 1);printf('%d|%5s|%.2f', @, @, @);printf('%05d%%%-4s|', @, @);\
    format('%,d %x %+.1e', @, @, @);printf('%08.3f', @);length(randomblob(4));\
    json_extract(doc, '$.a');doc ->> '$.b[#-1]';doc -> '$.b';doc ->> 'a';json_type(doc, '$[1].a');\
    json_array_length(doc, '$.b');date(#);time(#);datetime(#);unixepoch(#);julianday(date(#));\
    strftime('%Y|%j|%w|%W|%H:%M:%f|%s', #);strftime('%m', #)";
/// The arguments of a date function, which `#` stands for.
const TIMES: &str = "day;at;iso;ms / 1000, 'unixepoch';'2024-02-30';'12:30';'2024-03-04 10:00-05:30';\
    '03/04/2024';2460000.25;s;date(at)";
const MODIFIERS: &str = "'+1 month';'-13 months';'+1 year';'start of month';'start of year';\
    'start of day';'weekday 1';'-1.5 days';'+90 minutes';'-01:30';'+2 weeks';i || ' days'";
const QUERIES: &str = "SELECT @ FROM t ORDER BY id;SELECT @ FROM t ORDER BY id;SELECT @ FROM t ORDER BY id;\
    SELECT @, @ FROM t ORDER BY id;SELECT id FROM t WHERE @ ORDER BY id;\
    SELECT id FROM t ORDER BY (@) || '', id;SELECT id FROM t ORDER BY coalesce(@, i) DESC, id LIMIT 3;\
    SELECT sum(@), count(@) FROM t;SELECT avg(@), total(@) FROM t;SELECT min(@), max(@) FROM t;\
    SELECT count(DISTINCT v), max(v) FROM (SELECT @ AS v FROM t);SELECT id FROM t ORDER BY ifnull(@, c), c, id;\
    SELECT count(*) FROM (SELECT c FROM t UNION ALL SELECT s FROM t) GROUP BY c ORDER BY c;\
    SELECT sum(@) / 4 FROM t;SELECT group_concat(@ ORDER BY id DESC) FROM t;\
    SELECT b AS k, count(*), sum(@) FROM t GROUP BY k HAVING k IS NOT 0 ORDER BY 1;\
    SELECT sum(@) OVER (ORDER BY r, id), lag(@) OVER (ORDER BY id) FROM t ORDER BY id;\
    SELECT v || 'x', v = 7 FROM (SELECT id, @ AS v FROM t) ORDER BY id;\
    SELECT id FROM t WHERE @ UNION SELECT 4 INTERSECT SELECT id FROM t WHERE @ EXCEPT SELECT 1 ORDER BY 1;\
    WITH c(k, v) AS (SELECT i, @ FROM t) SELECT id, v FROM t LEFT JOIN c ON k = s ORDER BY id;\
    SELECT id, @ FROM t JOIN (SELECT id + 1 AS id FROM t) USING (id) ORDER BY id LIMIT -1 OFFSET 1";

pub struct Generator(pub Rng);

impl Generator {
    pub fn query(&mut self) -> String {
        let (form, depth) = (self.pick(QUERIES), self.0.usize(1..=3));
        self.fill(form, depth)
    }

    fn pick(&mut self, forms: &'static str) -> &'static str {
        self.0.choice(forms.split(';').collect::<Vec<_>>()).unwrap()
    }

    fn fill(&mut self, form: &str, depth: usize) -> String {
        let mut sql = String::new();
        let mut chars = form.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '@' => sql += &self.expression(depth),
                '#' if chars.peek() == Some(&')') => {
                    sql += self.pick(TIMES);
                    (0..self.0.usize(0..3))
                        .for_each(|_| sql += &format!(", {}", self.pick(MODIFIERS)));
                }
                _ => sql.push(c),
            }
        }
        sql
    }

    fn expression(&mut self, depth: usize) -> String {
        let form = match self.0.usize(if depth == 0 { 0..3 } else { 0..12 }) {
            0 | 1 => self.pick(COLUMNS),
            2 => self.pick(LITERALS),
            3..8 => self.pick(OPERATORS),
            _ => self.pick(FUNCTIONS),
        };
        self.fill(form, depth.saturating_sub(1))
    }
}
