//! The rules that a column has from its domain.

use arrow::array::{Array, ArrayRef, AsArray};

use crate::catalog::{Catalog, ObjectId};
use crate::error::{Error, Result};
use crate::statements::context::Context;
use crate::statements::expression::{Expression, Inputs};
use crate::syntax::parse;
use crate::value::array::unpadded_at;
use crate::value::text::{excerpt, literal};
use crate::value::{Field, Type};

/// `NOT NULL` and the checks of one domain, and of those that it narrows.
pub(crate) struct DomainRules {
    ty: Type,
    /// The name of a domain that allows no nulls.
    not_null: Option<String>,
    checks: Vec<DomainCheck>,
}

struct DomainCheck {
    domain: String,
    name: String,
    expression: Expression,
}

/// `sql`, which is a condition on a `VALUE` of type `ty`.
pub(crate) fn domain_check(sql: &str, ty: &Type) -> Result<Expression> {
    let inputs = Inputs::from([(None, Field::new("value", ty.clone()))]);
    parse::with_stack_for(sql, || Ok(Expression::stored(parse::expression(sql)?, &inputs)))
}

impl DomainRules {
    pub fn new(catalog: &Catalog, domain: ObjectId) -> Result<Self> {
        let missing = || Error::not_found(format!("domain {} no longer exists", domain.0));
        let ty = catalog.user_type_by_id(domain).ok_or_else(missing)?.ty.clone();
        let mut rules = Self { ty, not_null: None, checks: Vec::new() };
        for (found, own) in catalog.domains_from(domain) {
            rules.not_null = own.not_null.then(|| found.name.clone()).or(rules.not_null);
            for check in &own.checks {
                let (domain, name) = (found.name.clone(), check.name.clone());
                let expression = domain_check(&check.sql, &rules.ty)?;
                rules.checks.push(DomainCheck { domain, name, expression });
            }
        }
        Ok(rules)
    }

    /// Only the check of `domain` that is called `name`.
    pub fn only_check(mut self, domain: &str, name: &str) -> Self {
        self.checks.retain(|check| check.domain == domain && check.name == name);
        Self { not_null: None, ..self }
    }

    pub fn only_not_null(self) -> Self {
        Self { checks: Vec::new(), ..self }
    }

    /// Fails unless each of `values`, which are for a column of `table`, is one of the domain.
    pub fn check(&self, cx: &Context<'_>, table: &str, values: &ArrayRef) -> Result<()> {
        if let Some(domain) = self.not_null.as_ref().filter(|_| values.null_count() > 0) {
            let problem = format!("NULL violates NOT NULL of domain \"{domain}\"");
            return Err(Error::not_null_violation(problem).in_table(table));
        }
        for DomainCheck { domain, name, expression } in &self.checks {
            let columns = std::slice::from_ref(values);
            let (results, _) = expression.evaluate_columns(cx, columns, values.len())?;
            let mut results = results.as_boolean_opt().into_iter().flatten();
            if let Some(row) = results.position(|holds| holds == Some(false)) {
                let value = unpadded_at(values, row, &self.ty);
                let problem = format!(
                    "{} violates check constraint \"{name}\" of domain \"{domain}\"",
                    excerpt(&literal(&value))
                );
                return Err(Error::check_violation(problem).of_constraint(table, name));
            }
        }
        Ok(())
    }
}
