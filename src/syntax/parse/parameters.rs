//! Numbering parameters, so that later steps know only `$1`, `$2` and so on.

use std::ops::ControlFlow;

use sqlparser::ast::{self, VisitorMut};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Copy, CopySource, Parsed, Statement};
use crate::error::{Error, Result};
use crate::syntax::walk;

const MAX_PARAMETERS: usize = 65_535;

fn too_many() -> Error {
    Error::limit(format!("a statement may have at most {MAX_PARAMETERS} parameters"))
}

/// Numbers each `?` one above the highest so far, as SQLite does. Gives the highest number.
pub(super) fn number(tokens: &mut [TokenWithSpan]) -> Result<usize> {
    let mut count = 0;
    for token in tokens {
        let Token::Placeholder(text) = &mut token.token else { continue };
        let number = match text.get(1..).unwrap_or_default() {
            "" if text == "?" => count + 1,
            digits => digits.parse().ok().filter(|&number| number > 0).ok_or_else(|| {
                let error =
                    Error::syntax(format!("{text} is not a parameter; write $1, ? or :name"));
                error.at(token.span.start.line, token.span.start.column)
            })?,
        };
        if number > MAX_PARAMETERS {
            return Err(too_many());
        }
        (*text, count) = (format!("${number}"), count.max(number));
    }
    Ok(count)
}

struct Named<F>(F);

impl<F: FnMut(&mut String, (u64, u64))> VisitorMut for Named<F> {
    type Break = ();

    fn pre_visit_value(&mut self, value: &mut ast::ValueWithSpan) -> ControlFlow<()> {
        if let ast::Value::Placeholder(name) = &mut value.value
            && name.starts_with(':')
        {
            self.0(name, (value.span.start.line, value.span.start.column));
        }
        ControlFlow::Continue(())
    }
}

/// Numbers each `:name` in the order of first appearance. Only the parser can tell one from a slice.
pub(super) fn number_named(parsed: &mut Parsed) -> Result<()> {
    let mut visit = |found: &mut dyn FnMut(&mut String, (u64, u64))| match &mut parsed.statement {
        Statement::Standard(statement) => {
            walk::with_visitor(statement, &mut Named(found)).is_continue()
        }
        Statement::Copy(Copy { source: CopySource::Query(query), .. }) => {
            walk::with_visitor(query, &mut Named(found)).is_continue()
        }
        _ => true,
    };
    let mut uses = Vec::new();
    visit(&mut |name, place| uses.push((place, name.clone())));
    uses.sort();
    let mut numbers = std::collections::HashMap::new();
    let mut names = Vec::new();
    for (_, name) in uses {
        numbers.entry(name).or_insert_with_key(|name| {
            names.push(Some(name[1..].to_string()));
            names.len()
        });
    }
    visit(&mut |name, _| *name = format!("${}", numbers.get(name).unwrap_or(&0)));
    match (names.len(), parsed.parameters.len()) {
        (0, _) => {}
        (1..=MAX_PARAMETERS, 0) => parsed.parameters = names,
        (_, 0) => return Err(too_many()),
        _ => return Err(Error::syntax("a statement cannot mix :name with $1 or ?")),
    }
    Ok(())
}
