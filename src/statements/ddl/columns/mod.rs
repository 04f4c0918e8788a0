//! Adding, dropping, renaming and changing columns, and fields at any depth inside them.
//!
//! These change the schema and no file. Older rows are reconciled when they are read.

mod generated;
mod options;
mod retype;

use sqlparser::ast::{self, Expr, Ident, TableConstraint};

use self::options::ColumnOptions;
use super::constraints::unique_lists;
use super::sequences::Identity;
use super::{DropBehavior, TableEditor, sequences};
use crate::catalog::{
    ColumnDefault, DefaultSource, MAX_COLUMNS, ROW_ID, Schema, reconcile, require_shallow,
};
use crate::error::{Error, Result};
use crate::statements::expression::{Expression, Inputs, is_volatile};
use crate::statements::stored::editions;
use crate::statements::write::{DomainRules, Rules, fit_default};
use crate::syntax::parse::{self, ColumnChange, at, refuse};
use crate::syntax::tree::literal;
use crate::syntax::types::{Collation, declared_type};
use crate::txn::{check_not_null, describe};
use crate::value::cast::{Cast, can_cast, cast_value};
use crate::value::{Field, FieldId, Type, Value, same_name};

/// A column's position, then a position among the children at each level.
type Path = Vec<usize>;

fn field_at<'a>(schema: &'a Schema, path: &[usize]) -> &'a Field {
    path[1..].iter().fold(&schema.fields[path[0]], |field, &i| &field.ty.children()[i])
}

fn field_at_mut<'a>(schema: &'a mut Schema, path: &[usize]) -> &'a mut Field {
    path[1..].iter().fold(&mut schema.fields[path[0]], |field, &i| &mut field.ty.children_mut()[i])
}

/// Whether `path` leads to the key of a map, which is its first child.
fn is_map_key(schema: &Schema, path: &[usize]) -> bool {
    matches!(path, [map @ .., 0] if !map.is_empty() && matches!(field_at(schema, map).ty, Type::Map(_)))
}

fn dotted(path: &[Ident]) -> String {
    path.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".")
}

/// The fields of the struct at `parent`, or the table's columns if that path is empty.
fn siblings<'a>(schema: &'a mut Schema, parent: &[usize]) -> Result<&'a mut Vec<Field>> {
    if parent.is_empty() {
        return Ok(&mut schema.fields);
    }
    match field_at_mut(schema, parent) {
        Field { ty: Type::Struct(fields), .. } => Ok(fields),
        Field { name, ty, .. } => Err(Error::invalid(format!(
            "\"{name}\" is a {ty}; only a struct's fields can be added, dropped or renamed"
        ))),
    }
}

/// `ty` under the collation that its column is declared with. As in SQLite, a column that holds no
/// text may name one, to no effect.
fn collated(ty: Type, collation: Option<Collation>) -> Result<Type> {
    Ok(match (collation, ty) {
        (Some(Collation::NoCase), Type::Text | Type::Char(None)) => Type::NoCase(None),
        (Some(Collation::NoCase), Type::Varchar(limit) | Type::Char(Some(limit))) => {
            Type::NoCase(Some(limit))
        }
        (Some(Collation::NoCase), ty) if !ty.children().is_empty() => {
            return Err(Error::unsupported(format!("a {ty} cannot have COLLATE NOCASE")));
        }
        (_, ty) => ty,
    })
}

/// Converts the initial value of `old`, which rows from before it was added show, to the type of
/// `new`. The same goes for each field inside it.
fn reshape_initials(old: &Field, new: &mut Field) -> Result<()> {
    for child in new.ty.children_mut() {
        if let Some(old) = old.ty.children().iter().find(|old| old.id == child.id) {
            reshape_initials(old, child)?;
        }
    }
    new.initial = reconcile::value(Some((old.initial.clone(), &old.ty)), new)?;
    Ok(())
}

impl TableEditor<'_> {
    /// The path of the column or nested field that `names` spell.
    pub fn resolve(&self, names: &[Ident]) -> Result<Path> {
        let mut path = Path::new();
        for name in names {
            let position = if path.is_empty() {
                self.table.column(&name.value)
            } else {
                let children = field_at(&self.table.schema, &path).ty.children();
                let missing = || {
                    Error::unknown_column(
                        format!("field \"{}\" not found in \"{}\"", dotted(names), self.table.name),
                        &name.value,
                        children.iter().map(|c| c.name.as_str()),
                    )
                };
                children
                    .iter()
                    .position(|child| same_name(&child.name, &name.value))
                    .ok_or_else(missing)
            };
            path.push(position.map_err(at(name))?);
        }
        Ok(path)
    }

    /// Makes `schema` the next one, after a change at or below the column at `position`.
    pub fn set_reshaped(&mut self, mut schema: Schema, position: usize) -> Result<()> {
        if let Some(old) = self.table.schema.fields.get(position)
            && let Some(new) = schema.fields.get_mut(position)
            && new.id == old.id
        {
            reshape_initials(old, new)?;
            self.require_same_default(old, new)?;
        }
        self.set_schema(schema)
    }

    /// Fails if the column's default would give another value once the column is `new`. A default
    /// is SQL, which matches a struct's fields by name or by position, and not by id.
    fn require_same_default(&self, old: &Field, new: &Field) -> Result<()> {
        let sql = editions::default_sql(&self.table, old)?;
        let Some(sql) = sql.filter(|_| !old.ty.is_scalar()) else { return Ok(()) };
        let default = Expression::stored(parse::expression(&sql)?, &Inputs::default());
        let value = default.evaluate(&self.now(), &[])?;
        let before = fit_default(&self.table, old, value.clone())?;
        let meant = reconcile::value(Some((before, &old.ty)), new)?.to_string();
        if fit_default(&self.table, new, value).is_ok_and(|after| after.to_string() == meant) {
            return Ok(());
        }
        Err(Error::integrity(format!(
            "the default of \"{}\" would no longer fit it; DROP DEFAULT first, and set it again after",
            old.name
        )))
    }

    /// Fails if one of `fields`, other than `except`, is called `name`.
    fn require_free(&self, fields: &[Field], name: &str, except: Option<FieldId>) -> Result<()> {
        let is_taken = |field: &&Field| {
            field.id != ROW_ID && Some(field.id) != except && same_name(&field.name, name)
        };
        match fields.iter().find(is_taken) {
            Some(other) => Err(Error::duplicate_column(format!(
                "column \"{}\" already exists in \"{}\"",
                other.name, self.table.name
            ))),
            None => Ok(()),
        }
    }

    /// Adds `field` to the struct at `parent`, or to the table, and gives its path.
    pub fn add_field(&mut self, parent: &[usize], mut field: Field) -> Result<Path> {
        require_shallow(&field.ty, parent.len())?;
        if parent.is_empty() && self.table.columns().len() >= MAX_COLUMNS {
            return Err(Error::limit(format!("a table may have at most {MAX_COLUMNS} columns")));
        }
        let mut schema = Schema::clone(&self.table.schema);
        schema.assign_ids(&mut field);
        self.txn.catalog().refresh_enums(&mut field.ty);
        let hidden = if parent.is_empty() { schema.hidden } else { 0 };
        let fields = siblings(&mut schema, parent)?;
        self.require_free(fields, &field.name, None)?;
        let position = fields.len() - hidden;
        fields.insert(position, field);
        let path = [parent, &[position]].concat();
        self.set_reshaped(schema, path[0]).map(|()| path)
    }

    /// Adds the column, and gives the constraints that it declares, which are still to be added.
    pub fn add_column(
        &mut self,
        parent: &[Ident],
        column: &ast::ColumnDef,
    ) -> Result<Vec<TableConstraint>> {
        let (options, parent) = (ColumnOptions::of(column)?, self.resolve(parent)?);
        let (ty, domain) =
            declared_type(self.txn.catalog(), &column.data_type).map_err(at(&column.name))?;
        let ty = collated(ty, options.collation).map_err(at(&column.name))?;
        let mut field = Field::new(&column.name.value, ty);
        let of_domain =
            domain.and_then(|id| self.txn.catalog().domains_from(id).next()?.1.default.as_ref());
        let of_domain = of_domain.map(|sql| parse::expression(sql)).transpose()?;
        let default = options.default.or(of_domain.as_ref());
        let differs_by_row = options.identity.is_some()
            || options.generated.is_some()
            || default.is_some_and(|default| is_volatile(self.txn.catalog(), default));
        refuse(
            "a nested field",
            &[
                (!parent.is_empty() && differs_by_row, "a default that differs from row to row"),
                (!parent.is_empty() && domain.is_some(), "a domain"),
                (
                    !parent.is_empty() && !options.constraints.is_empty(),
                    "constraints other than NOT NULL",
                ),
            ],
        )?;
        if let Some(expr) = default.filter(|_| !differs_by_row && !self.is_new) {
            let value =
                Expression::stored(expr.clone(), &Inputs::default()).evaluate(self.cx, &[])?;
            field.initial = fit_default(&self.table, &field, value)?;
        }
        let fills_old_rows = !field.initial.is_null();
        let path = self.add_field(&parent, field).map_err(at(&column.name))?;
        let id = field_at(&self.table.schema, &path).id;
        self.edit(|table| {
            if let Some(domain) = domain {
                table.domains.insert(id, domain);
            }
            if let Some(expr) = options.generated {
                table.generated.insert(id, expr.to_string());
            }
        })?;
        // In a new table it may read a column that is still to come.
        if options.generated.is_some() && !self.is_new {
            self.check_generated()?;
        }
        if let Some(identity) = &options.identity {
            self.add_identity(path[0], identity)?;
        } else if options.default.is_some() && parent.is_empty() {
            self.set_default(path[0], options.default)?;
        }
        if differs_by_row && !self.is_new {
            let (cx, rules) = (self.cx, Rules::of(self.cx, self.txn, &self.table)?);
            self.rewrite(Schema::clone(&self.table.schema), &mut |txn, mut columns| {
                columns[path[0]] = rules.defaults(cx, txn, &path[..1], columns[0].len())?.remove(0);
                Ok(columns)
            })?;
        }
        if options.not_null || options.identity.is_some() {
            self.declare_not_null(&path)?;
            if !fills_old_rows {
                self.require_no_nulls(path[0])?;
            }
        }
        self.check_domain(path[0], &|rules| rules)?;
        Ok(options.constraints)
    }

    /// Fails unless each value of the column at `position` meets the `chosen` rules of its domain.
    pub fn check_domain(
        &mut self,
        position: usize,
        chosen: &dyn Fn(DomainRules) -> DomainRules,
    ) -> Result<()> {
        let (table, now) = (self.table.clone(), self.now());
        let field = &table.schema.fields[position];
        let Some(domain) = table.domains.get(&field.id).filter(|_| !self.is_new) else {
            return Ok(());
        };
        let rules = chosen(DomainRules::new(self.txn.catalog(), *domain)?);
        let mut rows =
            self.txn.home.all_rows(&table, "checking a domain")?.batches(vec![field.clone()]);
        while let Some(columns) = rows()? {
            now.check()?;
            let place = format!("column \"{}\" of \"{}\"", field.name, table.name);
            rules.check(&now, &table.name, &columns[0]).map_err(|error| error.context(place))?;
        }
        Ok(())
    }

    pub fn drop_column(&mut self, names: &[Ident], behavior: DropBehavior) -> Result<()> {
        if let [position] = self.resolve(names)?[..] {
            self.drop_generated_from(position, behavior)?;
        }
        let path = self.resolve(names)?;
        let (parent, id) = (&path[..path.len() - 1], field_at(&self.table.schema, &path).id);
        if self.table.schema.key_ids().contains(&id) {
            return Err(Error::integrity(format!(
                "cannot drop \"{}\": it is in the primary key of \"{}\"",
                dotted(names),
                self.table.name
            )));
        }
        if parent.is_empty() {
            self.drop_checks_on(path[0])?;
            self.drop_indexes_computed_from(path[0])?;
            self.drop_indexes(&|index| index.fields.contains(&id) || index.included.contains(&id))?;
            let unique: Vec<_> = unique_lists(&self.table).collect();
            self.drop_foreign_keys_to(&|key| !unique.contains(&key.parent_fields), behavior)?;
            self.edit(|table| {
                table.defaults.remove(&id);
                table.generated.remove(&id);
                table.domains.remove(&id);
                table.foreign_keys.retain(|key| !key.fields.contains(&id));
            })?;
            self.drop_owned_sequence(id, behavior)?;
        }
        let (mut schema, key) = (Schema::clone(&self.table.schema), self.table.schema.key_ids());
        let hidden =
            if parent.is_empty() { schema.fields.len() - schema.visible().len() } else { 0 };
        let fields = siblings(&mut schema, parent)?;
        fields.remove(path[parent.len()]);
        if fields.len() == hidden {
            return Err(Error::invalid(format!(
                "cannot drop \"{}\": nothing would be left beside it",
                dotted(names)
            )));
        }
        schema.key = key.iter().filter_map(|&id| schema.position(id)).collect();
        self.set_reshaped(schema, path[0])?;
        if !parent.is_empty() {
            self.generated_from(path[0])
                .map_err(|error| error.context("a generated column or an index needs it"))?;
        }
        match behavior {
            DropBehavior::Cascade => self.drop_broken_checks(),
            DropBehavior::Restrict => self.compile_checks(),
        }
    }

    pub fn rename_column(&mut self, names: &[Ident], to: &Ident) -> Result<()> {
        let path = self.resolve(names)?;
        let (mut schema, last) = (Schema::clone(&self.table.schema), path.len() - 1);
        let fields = siblings(&mut schema, &path[..last])?;
        self.require_free(fields, &to.value, Some(fields[path[last]].id)).map_err(at(to))?;
        fields[path[last]].name = to.value.clone();
        let before = self.table.clone();
        self.set_reshaped(schema, path[0])?;
        self.restate_sql(before.columns())
    }

    pub fn change_column(&mut self, names: &[Ident], change: &ColumnChange) -> Result<()> {
        let path = self.resolve(names)?;
        let field = field_at(&self.table.schema, &path);
        let is_key = is_map_key(&self.table.schema, &path)
            || self.table.schema.key_ids().contains(&field.id);
        let is_generated = self.table.generated.contains_key(&field.id);
        match change {
            ColumnChange::Type { to, using } => {
                let (ty, domain) = declared_type(self.txn.catalog(), to)?;
                self.change_type(&path, ty, domain, using.as_ref())
            }
            ColumnChange::DropExpression { .. } if is_generated => {
                let id = field.id;
                self.edit(|table| drop(table.generated.remove(&id)))
            }
            ColumnChange::DropExpression { if_exists: true } => Ok(()),
            ColumnChange::DropExpression { if_exists: false } => {
                Err(Error::invalid(format!("column \"{}\" is not generated", dotted(names))))
            }
            ColumnChange::Default(_) | ColumnChange::AddIdentity { .. } if is_generated => {
                Err(Error::syntax(format!(
                    "column \"{}\" is generated, so it has no default",
                    dotted(names)
                )))
            }
            ColumnChange::NotNull(false) if is_key => Err(Error::integrity(format!(
                "\"{}\" is a key, which is never null",
                dotted(names)
            ))),
            ColumnChange::NotNull(false) => {
                let mut schema = Schema::clone(&self.table.schema);
                field_at_mut(&mut schema, &path).nullable = true;
                self.set_schema(schema)
            }
            ColumnChange::NotNull(true) => {
                self.declare_not_null(&path)?;
                self.require_no_nulls(path[0])
            }
            _ if path.len() > 1 => Err(Error::unsupported(
                "a struct is written whole, so its fields have no defaults of their own",
            )),
            ColumnChange::Default(expr) => self.set_default(path[0], expr.as_ref()),
            ColumnChange::AlterIdentity { always, options } => {
                self.alter_identity(path[0], *always, options)
            }
            ColumnChange::DropIdentity { if_exists: true }
                if self.identity_of(path[0]).is_err() =>
            {
                Ok(())
            }
            ColumnChange::DropIdentity { .. } => self.drop_identity(path[0]),
            ColumnChange::AddIdentity { always, options } => {
                self.add_identity(path[0], &Identity { always: *always, options: options.clone() })
            }
        }
    }

    fn declare_not_null(&mut self, path: &[usize]) -> Result<()> {
        let mut schema = Schema::clone(&self.table.schema);
        field_at_mut(&mut schema, path).nullable = false;
        self.set_schema(schema)
    }

    /// Fails if a row has a null where the column at `position`, or a field inside it, allows none.
    fn require_no_nulls(&mut self, position: usize) -> Result<()> {
        if self.is_new {
            return Ok(());
        }
        let table = self.table.clone();
        let key = table.schema.key_fields().filter(|_| !table.schema.has_row_id());
        let wanted: Vec<_> =
            std::iter::once(&table.schema.fields[position]).chain(key).cloned().collect();
        self.txn.home.all_rows(&table, "adding NOT NULL")?.visit_rows(
            &wanted,
            &|| self.cx.check(),
            &mut |row| {
                check_not_null(&table, &wanted[0], &row[0]).map_err(|error| match &wanted[1..] {
                    [] => error,
                    key => error.context(format!("in the row with {}", describe(key, &row[1..]))),
                })
            },
        )
    }

    pub fn set_default(&mut self, position: usize, expr: Option<&Expr>) -> Result<()> {
        let field = self.table.schema.fields[position].clone();
        let Some(expr) = expr else {
            return self.edit(|table| drop(table.defaults.remove(&field.id)));
        };
        refuse("a default", &[(!self.cx.params.is_empty(), "parameters")])?;
        let source = match (sequences::drawn_by(self.txn.catalog(), expr)?, literal(expr)) {
            (Some(sequence), _) => DefaultSource::Sequence(sequence),
            (None, Some(value)) => {
                let how = if field.ty == Type::Boolean && matches!(value, Value::Integer(0 | 1)) {
                    Cast::Explicit
                } else {
                    Cast::Assignment
                };
                cast_value(value, &field.ty, how)
                    .map_err(|error| error.context(format!("the default of \"{}\"", field.name)))?;
                DefaultSource::Sql(expr.to_string())
            }
            (None, _) => {
                let default = Expression::stored(expr.clone(), &Inputs::default());
                let (_, ty) = default.evaluate_columns(&self.now(), &[], 0)?;
                if ty.is_scalar() && field.ty.is_scalar() && !can_cast(&ty, &field.ty) {
                    return Err(Error::invalid(format!(
                        "the default of \"{}\" is a {ty}, which is no {}",
                        field.name, field.ty
                    )));
                }
                DefaultSource::Sql(expr.to_string())
            }
        };
        let default = ColumnDefault { source, always: false, edition: editions::needed_by(expr) };
        self.edit(|table| drop(table.defaults.insert(field.id, default)))
    }
}
