//! One `SELECT`: its clauses are bound first, then stacked in the order in which they apply.

use datafusion::logical_expr::{Expr, LogicalPlan};
use sqlparser::ast::{self, Ident, SelectItem, SelectItemQualifiedWildcardKind};

use super::grouping::Grouping;
use super::order::QueryTail;
use crate::error::{Error, Result};
use crate::plan::bind::expr::window;
use crate::plan::bind::indexes::IndexedValues;
use crate::plan::bind::scope::{Level, Relation, Visibility};
use crate::plan::bind::{
    Binder, MAX_COLUMNS, Output, access, last_part, place_name, refuse, syntax, unsupported,
};
use crate::value::same_name;

/// The clauses of a `SELECT` that are evaluated after `WHERE`.
struct Clauses {
    grouping: Option<Grouping>,
    having: Option<Expr>,
    qualify: Option<Expr>,
    tail: QueryTail,
}

impl Binder<'_> {
    /// `query` is the one whose `ORDER BY` and `LIMIT` apply directly to `select`.
    pub(crate) fn select(
        &mut self,
        select: &ast::Select,
        query: Option<&ast::Query>,
    ) -> Result<Output> {
        check_supported(select)?;
        let rows = self.from(&select.from)?;
        let (Relation { plan, scope }, indexed) =
            self.where_clause(rows, select.selection.as_ref())?;
        let has_keys =
            matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if !keys.is_empty());
        let (windows, subqueries) = (select.named_window.clone(), has_keys.then(Vec::new));
        let level = Level { scope, windows, subqueries, ..Level::default() };
        let (mut clauses, level) = self.within(level, |binder| binder.clauses(select, query))?;
        // Without grouping, a sort key can read the column in which an index holds its value.
        if clauses.grouping.is_none() && clauses.having.is_none() && level.aggregates.is_empty() {
            for key in clauses.tail.keys_mut() {
                *key = indexed.read_in(std::mem::take(key))?;
            }
        }
        self.stack_clauses(plan, clauses, level)
    }

    /// The rows that meet `condition`, if there is one, and what indexes have computed for those.
    pub(crate) fn where_clause(
        &mut self,
        rows: Relation,
        condition: Option<&ast::Expr>,
    ) -> Result<(Relation, IndexedValues)> {
        let indexes = self.computing_indexes(&rows.scope);
        let Some(condition) = condition else {
            return Ok((rows, IndexedValues::of(&indexes, &[])));
        };
        let ((condition, indexed), scope) = self.scalar_in(rows.scope, "WHERE", |binder| {
            binder.indexed_condition(condition, "WHERE", &indexes)
        })?;
        Ok((Relation { plan: self.filter(rows.plan, condition)?, scope }, indexed))
    }

    fn clauses(&mut self, select: &ast::Select, query: Option<&ast::Query>) -> Result<Clauses> {
        // The turn covers every table, so those of `FOR UPDATE OF` only have to exist.
        for name in query.iter().flat_map(|query| &query.locks).filter_map(|lock| lock.of.as_ref())
        {
            let table = last_part(name)?;
            if !self.level()?.scope.has_table(&table.value) {
                return Err(self.unknown_table(table));
            }
        }
        let mut outputs = Vec::new();
        for item in &select.projection {
            outputs.extend(self.select_item(item)?);
        }
        if outputs.len() > MAX_COLUMNS {
            return Err(Error::limit(format!("a query is limited to {MAX_COLUMNS} columns")));
        }
        self.level()?.outputs = outputs;
        let grouping = self.group_by(&select.group_by)?;
        let having = select.having.as_ref().map(|c| self.condition(c, "HAVING")).transpose()?;
        if having.as_ref().is_some_and(window::is_late) {
            return Err(Error::syntax(
                "window and set-returning functions are not allowed in HAVING",
            ));
        }
        let qualify = select.qualify.as_ref().map(|c| self.condition(c, "QUALIFY")).transpose()?;
        let tail = self.tail(select.distinct.as_ref(), query)?;
        Ok(Clauses { grouping, having, qualify, tail })
    }

    fn stack_clauses(
        &mut self,
        mut plan: LogicalPlan,
        clauses: Clauses,
        mut level: Level,
    ) -> Result<Output> {
        let Clauses { grouping, having, qualify, mut tail } = clauses;
        let (has_having, has_qualify) = (having.is_some(), qualify.is_some());
        // Each step rewrites what the later ones evaluate, and takes its own from the end.
        let mut exprs = tail.take_exprs();
        exprs.extend(qualify.into_iter().chain(having));
        let aggregates = !level.aggregates.is_empty() || !level.groupings.is_empty();
        if grouping.is_some() || has_having || aggregates {
            plan = self.aggregate(plan, grouping.unwrap_or_default(), &mut level, &mut exprs)?;
        }
        if let Some(having) = exprs.pop_if(|_| has_having) {
            plan = self.filter(plan, having)?;
        }
        plan = self.compute_windows(plan, &mut exprs)?;
        if let Some(qualify) = exprs.pop_if(|_| has_qualify) {
            plan = self.filter(plan, qualify)?;
        }
        plan = self.expand_outputs(plan, &mut tail, &mut exprs)?;
        self.stack_tail(plan, tail, exprs)
    }

    pub(crate) fn select_item(&mut self, item: &SelectItem) -> Result<Vec<(String, Expr)>> {
        match item {
            SelectItem::ExprWithAlias { expr, alias } => {
                Ok(vec![(alias.value.clone(), self.expr(expr)?)])
            }
            SelectItem::UnnamedExpr(expr) => {
                let value = self.expr(expr)?;
                let written = syntax::output_name(expr).unwrap_or_else(|| "?column?".into());
                // The name keeps the case that it was defined with.
                let mut columns = self.level()?.scope.columns.iter();
                let defined = columns.find(|c| c.expr == value && same_name(&c.name, &written));
                Ok(vec![(defined.map_or(written, |column| column.name.clone()), value)])
            }
            SelectItem::Wildcard(options) => {
                let mut columns = self.level()?.scope.columns.clone();
                columns.retain(|column| column.visibility == Visibility::Everywhere);
                if columns.is_empty() {
                    return Err(Error::syntax("SELECT * needs a FROM clause"));
                }
                let all = columns.iter().map(|c| (c.name.clone(), self.mention(c))).collect();
                self.adjust_wildcard(all, options)
            }
            SelectItem::QualifiedWildcard(kind, options) => {
                let all = match kind {
                    SelectItemQualifiedWildcardKind::ObjectName(name) => {
                        self.qualified_wildcard(name)?
                    }
                    SelectItemQualifiedWildcardKind::Expr(expr) => {
                        access::fields(&self.expr(expr)?)?
                    }
                };
                self.adjust_wildcard(all, options)
            }
            SelectItem::ExprWithAliases { .. } => Err(unsupported("a list of aliases")),
        }
    }

    /// Applies the `EXCLUDE`, `EXCEPT` and `REPLACE` that follow a `*`.
    fn adjust_wildcard(
        &mut self,
        mut columns: Vec<(String, Expr)>,
        options: &ast::WildcardAdditionalOptions,
    ) -> Result<Vec<(String, Expr)>> {
        refuse(&[
            (options.opt_ilike.is_some(), "ILIKE after *"),
            (options.opt_rename.is_some(), "RENAME after *"),
            (options.opt_alias.is_some(), "an alias after *"),
        ])?;
        let position = |columns: &[(String, Expr)], name: &Ident| {
            columns.iter().position(|column| same_name(&column.0, &name.value)).ok_or_else(|| {
                let what = format!("column \"{}\" not found in *", name.value);
                let known = columns.iter().map(|column| column.0.as_str());
                place_name(Error::unknown_column(what, &name.value, known), name)
            })
        };
        let mut left_out = match &options.opt_exclude {
            Some(ast::ExcludeSelectItem::Single(name)) => vec![last_part(name)?],
            Some(ast::ExcludeSelectItem::Multiple(names)) => {
                names.iter().map(last_part).collect::<Result<_>>()?
            }
            None => Vec::new(),
        };
        if let Some(except) = &options.opt_except {
            left_out.extend([&except.first_element].into_iter().chain(&except.additional_elements));
        }
        for name in left_out {
            position(&columns, name)?;
            columns.retain(|column| !same_name(&column.0, &name.value));
        }
        for item in options.opt_replace.iter().flat_map(|replace| &replace.items) {
            let position = position(&columns, &item.column_name)?;
            columns[position].1 = self.expr(&item.expr)?;
        }
        if columns.is_empty() {
            return Err(Error::syntax("no column is left of *"));
        }
        Ok(columns)
    }
}

fn check_supported(select: &ast::Select) -> Result<()> {
    refuse(&[
        (select.projection.is_empty(), "an empty select list"),
        (select.select_modifiers.is_some(), "a SELECT modifier"),
        (select.top.is_some(), "TOP"),
        (select.exclude.is_some(), "EXCLUDE after the select list"),
        (select.into.is_some(), "SELECT INTO"),
        (!select.lateral_views.is_empty(), "LATERAL VIEW"),
        (select.prewhere.is_some(), "PREWHERE"),
        (!select.connect_by.is_empty(), "CONNECT BY"),
        (!select.cluster_by.is_empty(), "CLUSTER BY"),
        (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!select.sort_by.is_empty(), "SORT BY"),
        (select.value_table_mode.is_some(), "SELECT AS"),
    ])
}
