//! Adding, dropping, renaming and changing columns, and fields at any depth inside them.
//!
//! These change the schema and no file. Older rows are reconciled when they are read.

use sqlparser::ast::{self, ColumnOption, Expr, GeneratedAs, Ident, TableConstraint};

use super::{Editor, sequences};
use crate::catalog::{
    ColumnDefault, DefaultSource, MAX_COLUMNS, Schema, reconcile, require_shallow,
};
use crate::error::{Error, Result};
use crate::statements::expression::{Expression, Inputs, Operand, is_volatile};
use crate::statements::stored::editions;
use crate::statements::write::{Rules, fit_default};
use crate::syntax::parse::{ColumnChange, SequenceOption, at, refuse};
use crate::syntax::types::sql_type;
use crate::syntax::{Dialect, parse};
use crate::txn::{check_not_null, describe};
use crate::value::cast::{Cast, can_cast, cast_value};
use crate::value::{Field, FieldId, Type, Value, same_name};

/// A column's position, then a position among the children at each level.
pub(super) type Path = Vec<usize>;

pub(super) fn field_at<'a>(schema: &'a Schema, path: &[usize]) -> &'a Field {
    path[1..].iter().fold(&schema.fields[path[0]], |field, &i| &field.ty.children()[i])
}

pub(super) fn field_at_mut<'a>(schema: &'a mut Schema, path: &[usize]) -> &'a mut Field {
    path[1..].iter().fold(&mut schema.fields[path[0]], |field, &i| &mut field.ty.children_mut()[i])
}

pub(super) fn dotted(path: &[Ident]) -> String {
    path.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".")
}

/// The fields among which the one at `parent` keeps its children: the table's, or a struct's.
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

/// Brings the initial values of `new`, and of the fields inside it, to its new shape.
fn reshape_initials(old: &Field, new: &mut Field) -> Result<()> {
    for child in new.ty.children_mut() {
        old.ty
            .children()
            .iter()
            .find(|old| old.id == child.id)
            .map_or(Ok(()), |old| reshape_initials(old, child))?;
    }
    new.initial = reconcile::value(Some((old.initial.clone(), &old.ty)), new)?;
    Ok(())
}

/// What a column's definition says beside its name and type.
#[derive(Default)]
struct Options<'a> {
    not_null: bool,
    default: Option<&'a Expr>,
    /// Whether it is `GENERATED ALWAYS`, and how its sequence counts.
    identity: Option<(bool, Vec<SequenceOption>)>,
    constraints: Vec<TableConstraint>,
}

impl<'a> Options<'a> {
    fn of(column: &'a ast::ColumnDef) -> Result<Self> {
        let mut options = Self::default();
        let serial = ["serial", "serial2", "serial4", "serial8", "smallserial", "bigserial"];
        if serial.contains(&column.data_type.to_string().to_lowercase().as_str()) {
            options.identity = Some((false, Vec::new()));
        }
        let itself = || vec![ast::IndexColumn::from(column.name.clone())];
        for ast::ColumnOptionDef { name, option } in &column.options {
            let name = name.clone();
            match option.clone() {
                ColumnOption::Null => {}
                ColumnOption::NotNull => options.not_null = true,
                ColumnOption::Default(_) if let ColumnOption::Default(expr) = option => {
                    options.default = Some(expr)
                }
                ColumnOption::PrimaryKey(key) => options
                    .constraints
                    .push(ast::PrimaryKeyConstraint { name, columns: itself(), ..key }.into()),
                ColumnOption::Unique(unique) => options
                    .constraints
                    .push(ast::UniqueConstraint { name, columns: itself(), ..unique }.into()),
                ColumnOption::Check(check) => {
                    options.constraints.push(ast::CheckConstraint { name, ..check }.into())
                }
                ColumnOption::ForeignKey(key) => options.constraints.push(
                    ast::ForeignKeyConstraint { name, columns: vec![column.name.clone()], ..key }
                        .into(),
                ),
                ColumnOption::Generated {
                    generated_as,
                    sequence_options,
                    generation_expr: None,
                    ..
                } => {
                    let counting = sequence_options
                        .iter()
                        .flatten()
                        .filter_map(|option| sequences::option_of(option).transpose());
                    options.identity = Some((
                        generated_as == GeneratedAs::Always,
                        counting.collect::<Result<_>>()?,
                    ));
                }
                // A lone integer key counts by itself.
                ColumnOption::DialectSpecific(_)
                    if option
                        .to_string()
                        .replace('_', "")
                        .eq_ignore_ascii_case("autoincrement") =>
                {
                    if !column
                        .options
                        .iter()
                        .any(|other| matches!(other.option, ColumnOption::PrimaryKey(_)))
                    {
                        options.identity = Some((false, Vec::new()));
                    }
                }
                ColumnOption::Collation(order)
                    if ["binary", "\"c\"", "\"posix\""]
                        .contains(&order.to_string().to_lowercase().as_str()) => {}
                other => {
                    return Err(at(&column.name)(Error::unsupported(format!(
                        "{other} is not supported, on column {}",
                        column.name
                    ))));
                }
            }
        }
        refuse(
            "a column",
            &[(
                options.identity.is_some() && options.default.is_some(),
                "both a default and a sequence",
            )],
        )?;
        Ok(options)
    }
}

impl Editor<'_> {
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
        if let Some(old) = self
            .table
            .schema
            .fields
            .get(position)
            .filter(|old| schema.fields.get(position).is_some_and(|new| new.id == old.id))
        {
            reshape_initials(old, &mut schema.fields[position])?;
            self.require_same_default(old, &schema.fields[position])?;
        }
        self.set_schema(schema)
    }

    /// A default is SQL, which would put its values in other fields if the column's shape changed.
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

    fn require_free(&self, fields: &[Field], name: &str, except: Option<FieldId>) -> Result<()> {
        let is_taken = |field: &&Field| {
            field.id != crate::catalog::ROW_ID
                && Some(field.id) != except
                && same_name(&field.name, name)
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
        let fields = siblings(&mut schema, parent)?;
        self.require_free(fields, &field.name, None)?;
        let path = [parent, &[fields.len()]].concat();
        fields.push(field);
        self.set_reshaped(schema, path[0]).map(|()| path)
    }

    /// Adds the column, and gives the constraints that it declares, which are still to be added.
    pub fn add_column(
        &mut self,
        parent: &[Ident],
        column: &ast::ColumnDef,
    ) -> Result<Vec<TableConstraint>> {
        let (options, parent) = (Options::of(column)?, self.resolve(parent)?);
        let mut field = Field::new(
            &column.name.value,
            self.column_type(&column.data_type).map_err(at(&column.name))?,
        );
        let differs_by_row = options.identity.is_some() || options.default.is_some_and(is_volatile);
        refuse(
            "a nested field",
            &[
                (!parent.is_empty() && differs_by_row, "a default that differs from row to row"),
                (
                    !parent.is_empty() && !options.constraints.is_empty(),
                    "constraints other than NOT NULL",
                ),
            ],
        )?;
        if let Some(expr) = options.default.filter(|_| !differs_by_row && !self.fresh) {
            let value =
                Expression::stored(expr.clone(), &Inputs::default()).evaluate(self.cx, &[])?;
            field.initial = fit_default(&self.table, &field, value)?;
        }
        let filled = !field.initial.is_null();
        let path = self.add_field(&parent, field).map_err(at(&column.name))?;
        if let Some((always, counting)) = &options.identity {
            self.add_identity(path[0], *always, counting)?;
        } else if let (Some(expr), true) = (options.default, parent.is_empty()) {
            self.set_default(path[0], Some(expr))?;
        }
        if differs_by_row && !self.fresh {
            let (cx, rules) = (self.cx, Rules::of(self.cx, self.txn, &self.table)?);
            self.rewrite(Schema::clone(&self.table.schema), &mut |txn, mut columns| {
                columns[path[0]] = rules.defaults(cx, txn, &path[..1], columns[0].len())?.remove(0);
                Ok(columns)
            })?;
        }
        if options.not_null || options.identity.is_some() {
            self.set_not_null(&path, !filled)?;
        }
        Ok(options.constraints)
    }

    pub fn column_type(&self, written: &ast::DataType) -> Result<Type> {
        Ok(match (sql_type(written)?, self.cx.settings().dialect) {
            (Type::Integer, Dialect::Sqlite) => Type::BigInt,
            (Type::Real, Dialect::Sqlite) => Type::Double,
            // SQLite keeps a time as it was given, whatever the column says.
            (Type::Rounded(clock, _), Dialect::Sqlite) => *clock,
            (ty, _) => ty,
        })
    }

    pub fn drop_column(&mut self, names: &[Ident], cascade: bool) -> Result<()> {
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
            self.drop_foreign_keys_to(&|key| key.parent_fields.contains(&id), cascade)?;
            self.edit(|table| {
                table.defaults.remove(&id);
                table.indexes.retain(|index| !index.fields.contains(&id));
                table.foreign_keys.retain(|key| !key.fields.contains(&id));
            })?;
            self.drop_owned_sequence(id, cascade)?;
        }
        let (mut schema, key) = (Schema::clone(&self.table.schema), self.table.schema.key_ids());
        let hidden = usize::from(parent.is_empty() && schema.has_row_id());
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
        if cascade { self.drop_broken_checks() } else { self.compile_checks() }
    }

    pub fn rename_column(&mut self, names: &[Ident], to: &Ident) -> Result<()> {
        let path = self.resolve(names)?;
        let (mut schema, last) = (Schema::clone(&self.table.schema), path.len() - 1);
        let fields = siblings(&mut schema, &path[..last])?;
        self.require_free(fields, &to.value, Some(fields[path[last]].id)).map_err(at(to))?;
        fields[path[last]].name = to.value.clone();
        let before = self.table.clone();
        self.set_reshaped(schema, path[0])?;
        self.restate_checks(before.columns())
    }

    pub fn change_column(&mut self, names: &[Ident], change: &ColumnChange) -> Result<()> {
        let path = self.resolve(names)?;
        let field = field_at(&self.table.schema, &path);
        let is_map_key = path.len() > 1
            && path[path.len() - 1] == 0
            && matches!(field_at(&self.table.schema, &path[..path.len() - 1]).ty, Type::Map(_));
        match change {
            ColumnChange::Type { to, using } => {
                self.change_type(&path, self.column_type(to)?, using.as_ref())
            }
            ColumnChange::NotNull(false)
                if is_map_key || self.table.schema.key_ids().contains(&field.id) =>
            {
                Err(Error::integrity(format!(
                    "\"{}\" is a key, which is never null",
                    dotted(names)
                )))
            }
            ColumnChange::NotNull(false) => {
                let mut schema = Schema::clone(&self.table.schema);
                field_at_mut(&mut schema, &path).nullable = true;
                self.set_schema(schema)
            }
            ColumnChange::NotNull(true) => self.set_not_null(&path, true),
            _ if path.len() > 1 => Err(Error::unsupported(
                "a struct is written whole, so its fields have no defaults of their own",
            )),
            ColumnChange::Default(expr) => self.set_default(path[0], expr.as_ref()),
            ColumnChange::AddIdentity { always, options } => {
                self.add_identity(path[0], *always, options)
            }
        }
    }

    fn set_not_null(&mut self, path: &[usize], check_rows: bool) -> Result<()> {
        let mut schema = Schema::clone(&self.table.schema);
        field_at_mut(&mut schema, path).nullable = false;
        self.set_schema(schema)?;
        if self.fresh || !check_rows {
            return Ok(());
        }
        let table = self.table.clone();
        let key = table.schema.key_fields().filter(|_| !table.schema.has_row_id());
        let wanted: Vec<_> =
            std::iter::once(&table.schema.fields[path[0]]).chain(key).cloned().collect();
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
        let source = match (sequences::drawn_by(self.txn.catalog(), expr)?, Operand::of(expr)) {
            (Some(sequence), _) => DefaultSource::Sequence(sequence),
            (None, Some(Operand::Literal(value))) => {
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
