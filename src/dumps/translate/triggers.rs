//! The statements of a trigger. Each keeps its form, and has its expressions replaced.

use sqlparser::ast::{
    self, AssignmentTarget, ConflictTarget, Expr, FromTable, ObjectName, OnConflictAction,
    OnInsert, SetExpr, Statement, TableWithJoins,
};

use super::scope::{Relation, Scope, Source};
use super::term::{Kind, Term, refusal};
use super::{Translator, replace, replace_query};
use crate::error::{Error, Result};
use crate::syntax::names::last_part;
use crate::syntax::{carried, parse, tree};
use crate::value::{Field, same_name};

impl Translator<'_> {
    pub fn statement(&mut self, statement: &mut Statement) -> Result<()> {
        self.scopes.push(Scope::default());
        match statement {
            Statement::Query(query) => {
                let sql = self.query(query)?.sql;
                replace_query(query, &sql)?;
            }
            Statement::Insert(insert) => self.insert(insert)?,
            Statement::Update(update) => {
                let table = self.written(&update.table)?;
                if let Some(
                    ast::UpdateTableFromKind::AfterSet(from)
                    | ast::UpdateTableFromKind::BeforeSet(from),
                ) = &mut update.from
                {
                    *from = self.other_tables(from)?;
                }
                self.assign(&table, &mut update.assignments)?;
                self.filter(&mut update.selection)?;
            }
            Statement::Delete(ast::Delete {
                from: FromTable::WithFromKeyword(from),
                using: None,
                selection,
                ..
            }) if from.len() == 1 => {
                self.written(&from[0])?;
                self.filter(selection)?;
            }
            other => return Err(refusal(other)),
        }
        self.scopes.pop();
        Ok(())
    }

    /// `RAISE(…)`, if `call` is one. It never has a value, so any type will do.
    pub(super) fn raise(&mut self, call: &Expr) -> Result<Option<Term>> {
        let Some((_, args)) = tree::plain_call(call).filter(|(name, _)| name == "raise") else {
            return Ok(None);
        };
        let args = match args[..] {
            [action] => action.to_string(),
            [action, message] => format!("{action}, {}", self.expr(message)?.as_text()?),
            _ => return Err(refusal(call)),
        };
        Ok(Some(Term::new(format!("CAST(RAISE({args}) AS BIGINT)"), Kind::Integer)))
    }

    /// Adds the table that a statement writes to the scope.
    fn written(&mut self, table: &TableWithJoins) -> Result<Relation> {
        let plain = tree::plain_table(&table.relation).filter(|_| table.joins.is_empty());
        let (name, alias) = plain.ok_or_else(|| refusal(table))?;
        self.add_table(name, alias)
    }

    fn add_table(&mut self, name: &ObjectName, alias: Option<&ast::Ident>) -> Result<Relation> {
        let relation = (self.lookup)(name)?;
        let name = alias.or(last_part(name)).ok_or_else(|| refusal(name))?;
        self.scope()?.sources.push(Source::new(&name.value, relation.clone()));
        Ok(relation)
    }

    /// The `FROM` of an `UPDATE`.
    fn other_tables(&mut self, from: &[TableWithJoins]) -> Result<Vec<TableWithJoins>> {
        let query = parse::query(&format!("SELECT 1 FROM {}", self.tables(from)?))?;
        match *query.body {
            SetExpr::Select(select) => Ok(select.from),
            other => Err(refusal(other)),
        }
    }

    fn filter(&mut self, condition: &mut Option<Expr>) -> Result<()> {
        let Some(condition) = condition else { return Ok(()) };
        let sql = self.condition(condition);
        replace(condition, sql)
    }

    fn assign(&mut self, table: &Relation, assignments: &mut [ast::Assignment]) -> Result<()> {
        for ast::Assignment { target, value } in assignments {
            let AssignmentTarget::ColumnName(name) = target else { return Err(refusal(target)) };
            let sql = self.stored(value, &written_field(table, name)?.ty);
            replace(value, sql)?;
        }
        Ok(())
    }

    fn insert(&mut self, insert: &mut ast::Insert) -> Result<()> {
        let ast::TableObject::TableName(name) = &insert.table else { return Err(refusal(insert)) };
        let table = (self.lookup)(name)?;
        if let Some(source) = &mut insert.source {
            if insert.columns.is_empty() {
                insert.columns = table.given.iter().map(|f| tree::ident(&f.name).into()).collect();
            }
            let fields = insert.columns.iter().map(|name| written_field(&table, name));
            self.rows(source, &table, &fields.collect::<Result<Vec<_>>>()?)?;
        }
        let Some(OnInsert::OnConflict(clause)) = &mut insert.on else { return Ok(()) };
        if let Some(ConflictTarget::OnConstraint(name)) = &clause.conflict_target
            && let Some((keys, _)) = carried::conflict_target(name)
        {
            return Err(refusal(format_args!("ON CONFLICT {keys}")));
        }
        if let OnConflictAction::DoUpdate(update) = &mut clause.action {
            self.add_table(name, insert.table_alias.as_ref().map(|alias| &alias.alias))?;
            self.scope()?.sources.push(Source::excluded_row(table.clone()));
            self.assign(&table, &mut update.assignments)?;
            self.filter(&mut update.selection)?;
        }
        Ok(())
    }

    /// Has `source` give values for these `fields` of `table`.
    fn rows(&mut self, source: &mut ast::Query, table: &Relation, fields: &[&Field]) -> Result<()> {
        let require_width = |width: usize| match width == fields.len() {
            true => Ok(()),
            false => Err(Error::syntax(format!("{width} values for {} columns", fields.len()))),
        };
        let is_bare = tree::is_bare(source);
        let (SetExpr::Values(values), true) = (&mut *source.body, is_bare) else {
            let query = self.query(source)?;
            require_width(query.columns.len())?;
            let terms = query.terms().into_iter().zip(fields);
            let outputs = terms.map(|(term, field)| term.as_stored(&field.ty));
            return replace_query(source, &query.selecting(&outputs.collect::<Result<Vec<_>>>()?));
        };
        let row_id = table.row_id.map(|at| &table.columns[at].name);
        for row in &mut values.rows {
            require_width(row.len())?;
            for (cell, field) in row.iter_mut().zip(fields) {
                match self.expr(cell)? {
                    // In SQLite a null in an `INTEGER PRIMARY KEY` asks for a new key.
                    term if term.kind == Kind::Null && row_id == Some(&field.name) => {
                        *cell = Expr::Identifier("DEFAULT".into());
                    }
                    term => replace(cell, term.as_stored(&field.ty))?,
                }
            }
        }
        Ok(())
    }
}

fn written_field<'a>(table: &'a Relation, name: &ObjectName) -> Result<&'a Field> {
    let name = last_part(name).map_or("", |name| &name.value);
    let found = table.given.iter().find(|field| same_name(&field.name, name));
    found.ok_or_else(|| Error::not_found(format!("column \"{name}\" not found")))
}
