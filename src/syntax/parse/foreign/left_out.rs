//! What Silt leaves out on purpose. Each is refused by name, with Silt's way to do the job.
//!
//! They are known by their words alone, since the parser would stumble in most of them.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tuning::EXTENSIONS;
use crate::error::{Error, Result};
use crate::syntax::dialect::nesting;

const ROUTINE_ADVICE: &str = "use LANGUAGE sql, or do the work in the application";
const NO_USERS: &str = "Silt has no users; guard the database's files instead";
const NO_INHERITANCE: &str =
    "Silt has no inheritance (INHERITS), so its parent lacks its rows; use a view with UNION ALL";
const NO_PARTITIONS: &str = "Silt has no partitions; use one table, or the option shard_by";

/// The tokens of a statement that are outside all brackets.
struct Words<'a>(Vec<&'a TokenWithSpan>);

fn text_of(token: &TokenWithSpan) -> Option<&str> {
    match &token.token {
        Token::Word(word) => Some(&word.value),
        Token::SingleQuotedString(text) => Some(text),
        _ => None,
    }
}

impl<'a> Words<'a> {
    fn of(tokens: &'a [TokenWithSpan]) -> Self {
        let mut depth = 0;
        let outer = tokens.iter().filter(|TokenWithSpan { token, .. }| {
            depth += nesting(token);
            depth == 0 && !matches!(token, Token::Whitespace(_))
        });
        Self(outer.collect())
    }

    /// If `phrase` stands at `at`, the position after it. A `)` stands for a pair of brackets.
    fn after(&self, at: usize, phrase: &str) -> Option<usize> {
        phrase.split(' ').try_fold(at, |at, wanted| {
            self.0.get(at)?.token.to_string().eq_ignore_ascii_case(wanted).then_some(at + 1)
        })
    }

    fn find(&self, phrase: &str) -> Option<usize> {
        (0..self.0.len()).find_map(|at| self.after(at, phrase))
    }

    /// The last part of the name at `at`.
    fn name(&self, at: usize) -> &str {
        let mut at = self.after(at, "IF NOT EXISTS").unwrap_or(at);
        while self.after(at + 1, ".").is_some() {
            at += 2;
        }
        self.0.get(at).and_then(|token| text_of(token)).unwrap_or_default()
    }
}

/// Fails if the statement needs something that is left out.
pub(crate) fn refuse(tokens: &[TokenWithSpan]) -> Result<()> {
    let Some(first) = tokens.first() else { return Ok(()) };
    let verb = text_of(first).unwrap_or_default().to_uppercase();
    let problem = match verb.as_str() {
        "CREATE" => created(&Words::of(tokens)),
        "ALTER" | "DROP" => altered(&Words::of(tokens)),
        "DO" | "CALL" => Some(format!("cannot run {verb}: Silt has no procedural languages")),
        "INSERT" => inserted_virtual_table(tokens),
        _ => None,
    };
    let start = first.span.start;
    problem.map_or(Ok(()), |problem| Err(Error::unsupported(problem).at(start.line, start.column)))
}

fn created(words: &Words<'_>) -> Option<String> {
    let modifiers = ["OR REPLACE", "UNIQUE", "CONSTRAINT", "TEMP", "TEMPORARY", "UNLOGGED"];
    let at = modifiers.iter().fold(1, |at, modifier| words.after(at, modifier).unwrap_or(at));
    let (kind, name) = (text_of(words.0.get(at)?)?.to_lowercase(), words.name(at + 1));
    let reason = match kind.as_str() {
        "function" => match words.name(words.find("LANGUAGE")?).to_lowercase().as_str() {
            "sql" => return None,
            other => format!("Silt has no procedural languages, such as {other}; {ROUTINE_ADVICE}"),
        },
        "procedure" | "language" => format!("Silt has no procedural languages; {ROUTINE_ADVICE}"),
        "trigger" => format!(
            "it calls the function \"{}\", and Silt has no procedural languages; \
             write its statements between BEGIN and END, as in SQLite",
            words.name(words.find("EXECUTE FUNCTION").or(words.find("EXECUTE PROCEDURE"))?)
        ),
        "aggregate" => "Silt has no user-defined aggregates; use string_agg or array_agg".into(),
        "rule" => "Silt has no rules; use a trigger".into(),
        "user" | "role" | "group" | "policy" => NO_USERS.into(),
        "virtual" => return Some(virtual_table(words.name(at + 2))),
        "extension" if !EXTENSIONS.contains(&name.to_lowercase().as_str()) => {
            format!("Silt has no extensions, and accepts only {}", EXTENSIONS.join(", "))
        }
        // That is how a dump indexes a partitioned table.
        "index" if words.find("ON ONLY").is_some() => NO_PARTITIONS.into(),
        "index" => {
            let method = words.name(words.find("USING")?).to_lowercase();
            let method = ["GIN", "GiST", "SPGiST", "BRIN"]
                .into_iter()
                .find(|m| m.to_lowercase() == method)?;
            let problem = format!(
                "Silt has no {method} indexes; use an ordinary index, or USING fts to search text"
            );
            if name.eq_ignore_ascii_case("on") {
                return Some(problem);
            }
            problem
        }
        "table" if words.find("AS").is_some() => return None,
        "table" if words.find(") INHERITS").is_some() => NO_INHERITANCE.into(),
        "table" => {
            words.find("PARTITION BY").or(words.find("PARTITION OF")).map(|_| NO_PARTITIONS)?.into()
        }
        _ => return None,
    };
    Some(format!("cannot create {kind} \"{name}\": {reason}"))
}

fn altered(words: &Words<'_>) -> Option<String> {
    let has = |phrase| words.find(phrase).is_some();
    let problem = match text_of(words.0.get(1)?)?.to_lowercase().as_str() {
        "policy" if has("IF EXISTS") => return None,
        "user" | "role" | "group" | "policy" => NO_USERS,
        "table" if has("EXCLUDE USING") => {
            "Silt has no exclusion constraints; use UNIQUE or a trigger"
        }
        "table" if has("DISABLE TRIGGER") || has("ENABLE TRIGGER") => {
            "a trigger cannot be disabled or enabled; drop it, and create it again"
        }
        "table" if has("ROW LEVEL SECURITY") => NO_USERS,
        "table" | "index" if has("ATTACH PARTITION") || has("DETACH PARTITION") => NO_PARTITIONS,
        _ => return None,
    };
    Some(problem.into())
}

fn virtual_table(name: &str) -> String {
    format!(
        "cannot create virtual table \"{name}\": Silt has no virtual tables; \
         to search text, use CREATE INDEX … USING fts"
    )
}

/// A dump creates a virtual table by writing its row of `sqlite_schema`.
fn inserted_virtual_table(tokens: &[TokenWithSpan]) -> Option<String> {
    let mut texts = tokens.iter().filter_map(text_of);
    texts.nth(2).filter(|table| matches!(*table, "sqlite_schema" | "sqlite_master"))?;
    texts.skip_while(|text| *text != "table").nth(1).map(virtual_table)
}
