//! The walk over an expression, which sends each kind of node to its translation.

use sqlparser::ast::{BinaryOperator as B, CaseWhen, CastKind, Expr};

use super::Translator;
use super::compare::{common_left, comparison, equatable};
use super::operators::{
    arithmetic, boolean, cast, choice, json_step, like, remainder, unary, with_collation_of,
};
use super::scope::name_in;
use super::term::{Collation, Kind, Term, helper, refusal};
use crate::error::{Error, Result};
use crate::syntax::parse::sqlite_literal;
use crate::syntax::types::sql_type;
use crate::value::Value;

/// Each level adds a few brackets, of which a statement may have 1,000.
const MAX_DEPTH: usize = 300;
/// Some translations repeat their operands, so nesting can multiply the length.
const MAX_LENGTH: usize = 1 << 20;

fn negated_if(negated: &bool, sql: String) -> Term {
    boolean(if *negated { format!("(NOT {sql})") } else { sql })
}

impl Translator<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> Result<Term> {
        self.depth += 1;
        let term = (self.depth <= MAX_DEPTH).then(|| self.any_expr(expr)).transpose()?;
        self.depth -= 1;
        term.filter(|term| term.sql.len() <= MAX_LENGTH).ok_or_else(|| {
            Error::limit("an expression of SQLite's is nested too deep to translate")
        })
    }

    pub(super) fn exprs<'e>(
        &mut self,
        all: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Vec<Term>> {
        all.into_iter().map(|expr| self.expr(expr)).collect()
    }

    fn any_expr(&mut self, expr: &Expr) -> Result<Term> {
        if let Some(value) = sqlite_literal(expr) {
            return Ok(Term::of(value));
        }
        if let Some((table, name)) = name_in(expr) {
            return Ok(self.resolve(table, name)?.0);
        }
        Ok(match expr {
            Expr::Nested(inner) => self.expr(inner)?,
            Expr::UnaryOp { op, expr } => unary(op, self.expr(expr)?)?,
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            Expr::IsNull(inner) => boolean(format!("({} IS NULL)", self.expr(inner)?.sql)),
            Expr::IsNotNull(inner) => boolean(format!("({} IS NOT NULL)", self.expr(inner)?.sql)),
            Expr::IsNotDistinctFrom(left, right) => self.is(left, right, ["IS", "IS NOT"])?,
            Expr::IsDistinctFrom(left, right) => self.is(left, right, ["IS NOT", "IS"])?,
            Expr::Between { expr, negated, low, high } => {
                negated_if(negated, self.between(expr, low, high)?)
            }
            Expr::InList { expr, list, negated } => negated_if(negated, self.in_list(expr, list)?),
            Expr::InSubquery { expr, subquery, negated } => {
                negated_if(negated, self.in_query(expr, subquery)?)
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char } => {
                let escape = escape_char.as_ref().and_then(|e| e.value.clone().into_string());
                negated_if(negated, like(&self.expr(expr)?, &self.expr(pattern)?, escape)?)
            }
            Expr::Exists { subquery, negated } => {
                negated_if(negated, format!("EXISTS ({})", self.query(subquery)?.sql))
            }
            Expr::Subquery(query) => self.scalar_query(query)?,
            Expr::Cast { kind: CastKind::Cast, expr, data_type, .. } => {
                cast(&self.expr(expr)?, &sql_type(data_type)?)?
            }
            Expr::Collate { expr, collation } => {
                let collation = match collation.to_string().trim_matches(['"', '\'']) {
                    name if name.eq_ignore_ascii_case("binary") => Collation::ExplicitBinary,
                    name if name.eq_ignore_ascii_case("nocase") => Collation::ExplicitNoCase,
                    name => return Err(refusal(format_args!("COLLATE {name}"))),
                };
                Term { collation, ..self.expr(expr)? }
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())?
            }
            Expr::Function(call) => self.raise(expr)?.map_or_else(|| self.call(call), Ok)?,
            other => return Err(refusal(other)),
        })
    }

    fn binary(&mut self, left: &Expr, op: &B, right: &Expr) -> Result<Term> {
        // A trigger finds its row by `rowid = new.rowid`, which Silt's triggers may say too.
        if let (B::Eq, Some(table)) = (op, self.hidden_row_id(left))
            && self.hidden_row_id(right) == Some(table)
        {
            return Ok(boolean(format!("({left} = {right})")));
        }
        let (a, b) = (self.expr(left)?, self.expr(right)?);
        let term = match op {
            B::And | B::Or => {
                boolean(format!("({} {op} {})", a.as_condition()?, b.as_condition()?))
            }
            B::Eq | B::NotEq | B::Lt | B::LtEq | B::Gt | B::GtEq => {
                comparison(&a, &op.to_string(), &b)?
            }
            B::StringConcat => {
                Term::new(format!("({} || {})", a.as_text()?, b.as_text()?), Kind::Text)
            }
            B::Plus | B::Minus | B::Multiply | B::Divide => {
                arithmetic(&a.as_number()?, op, &b.as_number()?)?
            }
            B::Modulo => remainder(&a, &b)?,
            B::BitwiseAnd | B::BitwiseOr => {
                Term::new(format!("({} {op} {})", a.as_integer()?, b.as_integer()?), Kind::Integer)
            }
            B::PGBitwiseShiftLeft | B::PGBitwiseShiftRight
                if matches!(b.literal, Some(Value::Integer(0..64))) =>
            {
                let sql = format!("(CAST({} AS BIGINT) {op} {})", a.as_integer()?, b.sql);
                Term::new(sql, Kind::Integer)
            }
            B::Arrow | B::LongArrow => json_step(&a, op, &b)?,
            B::Custom(name) if name == "GLOB" => {
                boolean(helper("glob", &[&a.as_text()?, &b.as_text()?]))
            }
            _ => return Err(refusal(format_args!("operator {op}"))),
        };
        Ok(with_collation_of(term, &[a, b]))
    }

    /// `IS` and `IS NOT`. `words` has the one that was written, and then the other.
    fn is(&mut self, left: &Expr, right: &Expr, words: [&str; 2]) -> Result<Term> {
        let ([same, opposite], left, right) = (words, self.expr(left)?, self.expr(right)?);
        Ok(match right.literal {
            Some(Value::Null) => boolean(format!("({} {same} NULL)", left.sql)),
            Some(Value::Boolean(truth)) => {
                boolean(format!("({} {same} {truth})", left.as_condition()?))
            }
            _ => comparison(&left, &format!("{opposite} DISTINCT FROM"), &right)?,
        })
    }

    fn case(
        &mut self,
        operand: Option<&Expr>,
        branches: &[CaseWhen],
        otherwise: Option<&Expr>,
    ) -> Result<Term> {
        let whens = self.exprs(branches.iter().map(|branch| &branch.condition))?;
        let results = self.exprs(branches.iter().map(|branch| &branch.result).chain(otherwise))?;
        let Some(operand) = operand else {
            let whens = whens.iter().map(Term::as_condition).collect::<Result<Vec<_>>>()?;
            return choice("CASE", &whens, &results);
        };
        let operand = self.expr(operand)?;
        let pairs =
            whens.iter().map(|when| equatable(&operand, when)).collect::<Result<Vec<_>>>()?;
        let (start, whens): (_, Vec<_>) = match common_left(&pairs) {
            Some(value) => (format!("CASE {value}"), pairs.iter().map(|p| p.1.clone()).collect()),
            None => ("CASE".into(), pairs.iter().map(|(a, b)| format!("{a} = {b}")).collect()),
        };
        choice(&start, &whens, &results)
    }
}
