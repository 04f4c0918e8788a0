//! Creating, renaming and dropping functions, and finding the stored SQL that calls one.

use std::sync::Arc;

use sqlparser::ast::{DataType, Expr, Ident, ObjectName};

use crate::catalog::name::TEMPORARY;
use crate::catalog::{Catalog, Commented, Edition, Function, Object, Parameter};
use crate::error::{Error, ErrorKind, Result};
use crate::functions::offered::is_offered;
use crate::plan::bind::expr::overloads::{parameter_type, written_type};
use crate::statements::context::Context;
use crate::statements::ddl::{self, DropBehavior};
use crate::statements::resolver::Resolver;
use crate::statements::stored::texts::{Role, StoredText, names_in, texts_of};
use crate::statements::views;
use crate::syntax::names::{at_name, last_part, qualify};
use crate::syntax::parse::{self, FunctionName, FunctionStatement, at, refuse};
use crate::syntax::tree;
use crate::syntax::types::{sql_type, user_type};
use crate::syntax::walk::PartMut;
use crate::txn::Txn;
use crate::value::same_name;

pub(crate) fn run(cx: &Context<'_>, txn: &mut Txn, statement: &FunctionStatement) -> Result<()> {
    match statement {
        FunctionStatement::Create { name, or_replace, function } => {
            let function = complete(txn.catalog(), name, function).map_err(at_name(name))?;
            match find(txn.catalog(), &function.name, &function.parameters)? {
                Some(_) if !or_replace => Err(already_exists(&function)),
                old => create(cx, txn, function, old),
            }
            .map_err(at_name(name))
        }
        FunctionStatement::Rename { function, to } => {
            let function = require(txn.catalog(), function)?;
            rename(txn, &function, to).map_err(at(to))
        }
        FunctionStatement::Move { function, to } => {
            let old = require(txn.catalog(), function)?;
            let namespace = txn.catalog().require_schema(&to.value).map_err(at(to))?.to_owned();
            store(txn, Some(&old), Function { namespace, ..old.clone() })
        }
        FunctionStatement::Drop { functions, if_exists, cascade } => {
            let mut doomed = Vec::new();
            for function in functions {
                match require(txn.catalog(), function) {
                    Err(error) if *if_exists && error.kind() == ErrorKind::NotFound => {}
                    found => doomed.push(found?),
                }
            }
            remove(cx, txn, &doomed, DropBehavior::written(*cascade))
        }
    }
}

fn already_exists(function: &Function) -> Error {
    let name = &function.name;
    Error::duplicate_object(format!("function \"{name}\" already exists with these parameters"))
}

/// The function called `name` that takes the same types as `parameters`.
fn find(catalog: &Catalog, name: &str, parameters: &[Parameter]) -> Result<Option<Function>> {
    let types = |parameters: &[Parameter]| {
        parameters.iter().map(|own| parameter_type(catalog, own)).collect::<Result<Vec<_>>>()
    };
    for function in catalog.functions_named(name) {
        if types(&function.parameters)? == types(parameters)? {
            return Ok(Some(function.clone()));
        }
    }
    Ok(None)
}

pub(crate) fn require(catalog: &Catalog, written: &FunctionName) -> Result<Function> {
    let name = qualify(&written.name)?;
    let found = match &written.parameters {
        Some(parameters) => find(catalog, name.name, parameters)?,
        None if catalog.functions_named(name.name).nth(1).is_some() => {
            let problem = format!("several functions are called \"{name}\"; list the types of one");
            return Err(at_name(&written.name)(Error::no_overload(problem)));
        }
        None => catalog.functions_named(name.name).next().cloned(),
    };
    let is_there = |function: &Function| {
        name.schema.is_none_or(|schema| catalog.schema(schema) == Some(&function.namespace))
    };
    found.filter(is_there).ok_or_else(|| {
        at_name(&written.name)(Error::no_such_function(format!("function \"{name}\" not found")))
    })
}

/// `written` with its name, and with types that mean the same along any search path.
fn complete(catalog: &Catalog, name: &ObjectName, written: &Function) -> Result<Function> {
    let name = qualify(name)?;
    let mut function = Function {
        namespace: catalog.schema_for(name)?,
        name: name.name.into(),
        ..written.clone()
    };
    if let [column] = &function.columns[..]
        && let Some(written @ DataType::Custom(name, _)) = &written_type(column)?
        && sql_type(written).is_err()
    {
        let is_special =
            ["void", "trigger", "record"].iter().any(|ty| same_name(ty, &column.r#type));
        refuse("a function", &[(is_special, &format!("RETURNS {name}"))])?;
        if let Some(Object::Table(table)) = catalog.find(qualify(name)?) {
            let columns = table.columns().iter().map(|field| Parameter {
                name: field.name.clone(),
                r#type: field.ty.to_string(),
                default: None,
            });
            function.columns = columns.collect();
        }
    }
    respell_types(&mut function, catalog, catalog)?;
    let mut optional = function.parameters.iter().skip_while(|own| own.default.is_none());
    if optional.any(|own| own.default.is_none()) {
        return Err(Error::syntax("a parameter after one with a default needs a default too"));
    }
    Ok(function)
}

/// Gives the types of `function`, as `before` has them, their names in `now`. Fails if one is gone.
fn respell_types(function: &mut Function, before: &Catalog, now: &Catalog) -> Result<()> {
    for parameter in function.parameters.iter_mut().chain(&mut function.columns) {
        let Some(mut written) = written_type(parameter)? else { continue };
        names_in(&mut written, &mut |name| {
            if let Some(ty) = user_type(before, name).and_then(|old| now.user_type_by_id(old.id)) {
                *name = vec![tree::ident(&ty.namespace), tree::ident(&ty.name)].into();
            }
        });
        parameter.r#type = written.to_string();
        parameter_type(now, parameter)?;
    }
    Ok(())
}

/// Updates the functions whose types were renamed since `cx` began. One whose type was dropped is an
/// error, or with `CASCADE` is dropped too.
pub(super) fn follow_types(cx: &Context<'_>, txn: &mut Txn, behavior: DropBehavior) -> Result<()> {
    let (now, mut doomed) = (txn.catalog().clone(), Vec::new());
    for old in now.functions.iter() {
        let mut new = old.clone();
        match respell_types(&mut new, cx.reader.catalog(), &now) {
            Ok(()) if new == *old => {}
            Ok(()) => replace(txn, Some(old), Some(new)),
            Err(_) if behavior == DropBehavior::Cascade => doomed.push(old.clone()),
            Err(error) => {
                return Err(Error::still_needed(format!(
                    "function \"{}\" would break ({error}); drop it first, or use CASCADE",
                    old.name
                )));
            }
        }
    }
    remove(cx, txn, &doomed, behavior)
}

/// Fails if a body that was valid when `cx` began no longer is.
pub(super) fn require_bodies_unbroken(cx: &Context<'_>, txn: &Txn) -> Result<()> {
    let now = cx.at(txn.reader());
    let check = |cx: &Context<'_>, function: &Function| {
        Resolver::describing(cx).planner().function(function)
    };
    for function in now.reader.catalog().functions.iter() {
        let was_valid = |old: &Function| old.body == function.body && check(cx, old).is_ok();
        if let Err(error) = check(&now, function)
            && cx.reader.catalog().functions.iter().any(was_valid)
        {
            return Err(Error::still_needed(format!(
                "function \"{}\" would break ({error}); drop it first",
                function.name
            )));
        }
    }
    Ok(())
}

fn replace(txn: &mut Txn, old: Option<&Function>, new: Option<Function>) {
    if let (Some(old), Some(new)) = (old, &new) {
        let [old, new] = [old, new].map(|function| Commented::Function(function.signature()));
        txn.catalog_mut().comments.rename(old, new);
    }
    let functions = Arc::make_mut(&mut txn.catalog_mut().functions);
    match functions.iter().position(|function| Some(function) == old) {
        Some(at) => drop(functions.splice(at..=at, new)),
        None => functions.extend(new),
    }
}

/// Since all functions of one name are in one schema, a call means the same along any search path.
fn store(txn: &mut Txn, old: Option<&Function>, new: Function) -> Result<()> {
    refuse("a function", &[(new.namespace == TEMPORARY, "the temporary schema")])?;
    let catalog = txn.catalog().clone();
    let is_elsewhere = |other: &&Function| Some(*other) != old && other.namespace != new.namespace;
    if let Some(other) = catalog.functions_named(&new.name).find(is_elsewhere) {
        return Err(Error::unsupported(format!(
            "functions of one name must be in one schema, and there is a function \"{}\"",
            other.qualified_name()
        )));
    }
    replace(txn, old, Some(new));
    Ok(())
}

fn create(cx: &Context<'_>, txn: &mut Txn, new: Function, old: Option<Function>) -> Result<()> {
    let catalog = txn.catalog().clone();
    let results = |function: &Function| {
        let types = function.columns.iter().map(|column| parameter_type(&catalog, column));
        Result::<_>::Ok((function.returns_set, types.collect::<Result<Vec<_>>>()?))
    };
    if let Some(old) = &old
        && results(old)? != results(&new)?
    {
        return Err(Error::type_mismatch(
            "a function cannot change what it returns; drop it first",
        ));
    }
    let names = with_callers(&catalog, &new.name);
    let hides_built_in = old.is_none() && is_offered(&new.name.to_lowercase());
    let mut affected = Vec::new();
    for object in catalog.objects() {
        let stores_results = match object {
            Object::Table(table) => {
                table.generated.values().any(|sql| calls_in(sql, Edition::Second, &names))
            }
            Object::View(view) => view.log.is_some() && calls(object, &names)?,
            _ => false,
        };
        if stores_results || hides_built_in && calls(object, std::slice::from_ref(&new.name))? {
            return Err(Error::still_needed(format!(
                "cannot define function \"{}\": {object} relies on what that name means now",
                new.name
            )));
        }
        if calls(object, &names)? {
            affected.push(object.id());
        }
    }
    store(txn, old.as_ref(), new.clone())?;
    check_body(&cx.at(txn.reader()), &new)?;
    affected.into_iter().try_for_each(|id| views::revalidate_caller(cx, txn, id))
}

/// A body may name tables, types and functions that do not exist yet, as those in dumps do.
fn check_body(cx: &Context<'_>, function: &Function) -> Result<()> {
    let body = &function.body;
    parse::with_stack_for(body, || parse::function_body(body).map(drop))
        .map_err(Error::without_position)?;
    for parameter in &function.parameters {
        // What the body means depends on the arguments of each call.
        if written_type(parameter)?.is_none() {
            return Ok(());
        }
    }
    let mut stored = cx.reader.catalog().functions.iter();
    let stored = stored.find(|other| *other == function).unwrap_or(function);
    match Resolver::describing(cx).planner().function(stored) {
        Err(error) if error.kind() == ErrorKind::NotFound && !error.is_unknown_column() => Ok(()),
        outcome => outcome,
    }
}

/// The name, if `part` is a call of a function with one of `names`.
fn call_of<'a>(part: PartMut<'a>, names: &[String]) -> Option<&'a mut ObjectName> {
    use sqlparser::ast::TableFactor as T;
    let name = match part {
        PartMut::Expr(Expr::Function(call)) => &mut call.name,
        PartMut::Table(T::Table { name, args: Some(_), .. } | T::Function { name, .. }) => name,
        _ => return None,
    };
    let is_named =
        last_part(name).is_some_and(|own| names.iter().any(|n| same_name(n, &own.value)));
    is_named.then_some(name)
}

fn has_call(text: &StoredText<'_>, names: &[String]) -> Result<bool> {
    let mut found = false;
    text.edited(&mut |part| found |= call_of(part, names).is_some()).map(|_| found)
}

/// Whether the expression `sql` calls one of `names`.
fn calls_in(sql: &str, edition: Edition, names: &[String]) -> bool {
    has_call(&StoredText { sql: &mut sql.into(), edition, role: Role::OfRow }, names)
        .is_ok_and(|found| found)
}

/// Whether the SQL of `object`, its triggers aside, calls one of `names`.
fn calls(object: &Object, names: &[String]) -> Result<bool> {
    for text in texts_of(&mut object.with_triggers(Vec::new())) {
        if has_call(&text, names)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// `name`, and the names of the functions that call it, directly or not.
fn with_callers(catalog: &Catalog, name: &str) -> Vec<String> {
    let mut names = vec![name.to_owned()];
    while let Some(caller) = catalog.functions.iter().find(|function| {
        let body = StoredText {
            sql: &mut function.body.clone(),
            edition: Edition::Second,
            role: Role::Query,
        };
        !names.iter().any(|known| same_name(known, &function.name))
            && has_call(&body, &names).is_ok_and(|found| found)
    }) {
        names.push(caller.name.clone());
    }
    names
}

/// Renames it in the SQL that objects store too, but not in the bodies of other functions.
fn rename(txn: &mut Txn, old: &Function, to: &Ident) -> Result<()> {
    let catalog = txn.catalog().clone();
    let is_shared = |name: &str| {
        is_offered(&name.to_lowercase()) || catalog.functions_named(name).any(|other| other != old)
    };
    let names = [old.name.clone()];
    for object in catalog.objects() {
        let mut renamed = object.clone();
        let mut has_changed = false;
        for text in texts_of(&mut renamed) {
            if has_call(&text, &names)? {
                *text.sql = text.edited(&mut |part| {
                    if let Some(name) = call_of(part, &names) {
                        *name = tree::ident(&to.value).into();
                    }
                })?;
                has_changed = true;
            }
        }
        if has_changed && (is_shared(&old.name) || is_shared(&to.value)) {
            return Err(Error::still_needed(format!(
                "cannot rename function \"{}\": {object} calls it, and another function shares the name",
                old.name
            )));
        }
        if has_changed {
            txn.catalog_mut().put(renamed)?;
        }
    }
    let new = Function { name: to.value.clone(), ..old.clone() };
    match find(&catalog, &new.name, &new.parameters)? {
        Some(other) if other != *old => Err(already_exists(&new)),
        _ => store(txn, Some(old), new),
    }
}

/// Moves the functions of the schema `from` to the schema `to`.
pub(crate) fn move_all(txn: &mut Txn, from: &str, to: &str) {
    let functions = Arc::make_mut(&mut txn.catalog_mut().functions).iter_mut();
    functions.filter(|own| own.namespace == from).for_each(|own| own.namespace = to.into());
}

/// Drops `functions`. Stored SQL counts as needing one if it calls any function of its name.
pub(crate) fn remove(
    cx: &Context<'_>,
    txn: &mut Txn,
    functions: &[Function],
    behavior: DropBehavior,
) -> Result<()> {
    for function in functions {
        let catalog = txn.catalog().clone();
        let names = with_callers(&catalog, &function.name);
        for object in catalog.objects() {
            if txn.catalog().get(object.id()).is_none() || !calls(object, &names)? {
                continue;
            }
            match (object, behavior) {
                (Object::Type(_), _) | (_, DropBehavior::Restrict) => {
                    let or_cascade =
                        if behavior == DropBehavior::Restrict { ", or use CASCADE" } else { "" };
                    return Err(Error::still_needed(format!(
                        "cannot drop function \"{}\": {object} needs it; drop that first{or_cascade}",
                        function.name
                    )));
                }
                (Object::Table(table), _) if table.query.is_none() => {
                    let needs = |sql: &str, edition| calls_in(sql, edition, &names);
                    ddl::types::strip_table(cx, txn, table, &[], &needs)?;
                }
                _ => ddl::drop::remove(txn, std::slice::from_ref(object), behavior)?,
            }
        }
        replace(txn, Some(function), None);
    }
    Ok(())
}
