//! Modules use each other in one direction only, at every depth.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

/// The folders of `src/`, lowest first, as `docs/architecture.md` lists them.
const ORDER: [&str; 22] = [
    "error",
    "progress",
    "interrupt",
    "proto",
    "value",
    "store",
    "catalog",
    "wal",
    "manifest",
    "table",
    "shard",
    "database",
    "txn",
    "syntax",
    "functions",
    "files",
    "plan",
    "execute",
    "statements",
    "session",
    "dumps",
    "api",
];

/// The most files that a folder may hold beside its `mod.rs`.
const MAX_FILES: usize = 14;

type Path = Vec<String>;

/// A file of the library or the shell, without its comments and its tests.
struct Module {
    path: Path,
    code: String,
    is_folder: bool,
}

fn modules() -> Vec<Module> {
    let root = format!("{}/src/", env!("CARGO_MANIFEST_DIR"));
    let files = glob::glob(&format!("{}**/*.rs", glob::Pattern::escape(&root))).unwrap();
    let module = |file: std::path::PathBuf| {
        let name = file.to_str().unwrap().strip_prefix(&root).unwrap().trim_end_matches(".rs");
        let mut path: Path = name.split('/').map(String::from).collect();
        let is_folder = path.pop_if(|last| ["mod", "lib", "main"].contains(&&**last)).is_some();
        let text = std::fs::read_to_string(&file).unwrap();
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        let code: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
        Module { path, code: code.join("\n"), is_folder }
    };
    let is_test =
        |module: &Module| module.path.iter().any(|part| part == "simulation" || part == "tests");
    files.map(|file| module(file.unwrap())).filter(|module| !is_test(module)).collect()
}

impl Module {
    /// The paths of this crate that it names, from the root of `src/`.
    fn uses(&self) -> Vec<Path> {
        let named = Regex::new(r"\b((?:crate|super)(?:::\w+)*)(?:::\{([^;]*)\};)?").unwrap();
        let item = Regex::new(r"(?:^|,)\s*(\w+(?:::\w+)*)").unwrap();
        let root = if self.path.first().is_some_and(|top| top == "bin") { 2 } else { 0 };
        let mut found = Vec::new();
        for capture in named.captures_iter(&self.code).filter(|c| c[0].contains("::")) {
            let items = capture.get(2).map(|list| item.captures_iter(list.as_str()));
            let items = items.map_or(vec![String::new()], |all| all.map(|c| c[1].into()).collect());
            for item in items {
                let mut path = self.path.clone();
                for part in capture[1].split("::").chain(item.split("::")) {
                    match part {
                        "crate" => path.truncate(root),
                        "super" => drop(path.pop()),
                        "" | "self" => {}
                        name => path.push(name.into()),
                    }
                }
                found.push(path);
            }
        }
        found
    }
}

/// What a folder's `mod.rs` only passes on from a child, with that child's path for it.
fn reexports(modules: &[Module]) -> BTreeMap<Path, Path> {
    let line = Regex::new(r"(?m)^(?:pub\S* )?use (?:self::)?(\w+)::([^;]+);").unwrap();
    let name = Regex::new(r"(\w+)\s*(?:[,}]|$)").unwrap();
    let paths: BTreeSet<_> = modules.iter().map(|module| &module.path).collect();
    let mut found = BTreeMap::new();
    for module in modules.iter().filter(|module| module.is_folder && !module.path.is_empty()) {
        let inside = |name: &str| [&module.path[..], &[name.into()]].concat();
        for capture in line.captures_iter(&module.code).filter(|c| paths.contains(&inside(&c[1]))) {
            found.extend(
                name.captures_iter(&capture[2]).map(|n| (inside(&n[1]), inside(&capture[1]))),
            );
        }
    }
    found
}

#[test]
fn no_folder_uses_one_above_it() {
    let rank = |name: &str| ORDER.iter().position(|folder| *folder == name);
    let mut faults = BTreeSet::new();
    for module in modules().iter().filter(|m| m.path.first().is_some_and(|top| top != "bin")) {
        let own = rank(&module.path[0]).expect(&module.path[0]);
        let outside = [("datafusion", "functions"), ("sqlparser", "syntax")];
        let known = outside.iter().filter(|(name, _)| module.code.contains(name));
        let used = module.uses().into_iter().filter_map(|path| path.into_iter().next());
        for name in used.chain(known.map(|(_, lowest)| lowest.to_string())) {
            // What the crate's root offers has no rank, and may not be used at all.
            if rank(&name).is_none_or(|used| used > own) {
                faults.insert(format!("{} uses {name}", module.path.join("/")));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

/// A `mod.rs` and its children may use each other. What it only passes on counts as the child's.
#[test]
fn the_children_of_a_folder_form_no_cycle() {
    let modules = modules();
    let (paths, reexports): (BTreeSet<_>, _) =
        (modules.iter().map(|module| &module.path[..]).collect(), reexports(&modules));
    let mut uses = BTreeSet::new();
    for module in &modules {
        for used in module.uses() {
            let shared = module.path.iter().zip(&used).take_while(|(a, b)| a == b).count();
            if let (Some(from), Some(to)) = (module.path.get(..=shared), used.get(..=shared)) {
                let to = reexports.get(to).map_or(to, Vec::as_slice);
                if shared > 0 && to != from && paths.contains(to) {
                    uses.insert((from.join("/"), to.join("/")));
                }
            }
        }
    }
    // Whatever is left once all that starts or ends a chain has been taken away lies on a cycle.
    loop {
        let (users, used): (BTreeSet<_>, BTreeSet<_>) = uses.iter().cloned().unzip();
        if uses.extract_if(.., |(from, to)| !(used.contains(from) && users.contains(to))).count()
            == 0
        {
            break;
        }
    }
    let cycles: Vec<_> = uses.iter().map(|(from, to)| format!("{from} uses {to}")).collect();
    assert!(cycles.is_empty(), "{cycles:#?}");
}

#[test]
fn no_folder_holds_too_many_files() {
    let mut counts = BTreeMap::<String, usize>::new();
    for module in modules().iter().filter(|module| !module.is_folder) {
        *counts.entry(module.path[..module.path.len() - 1].join("/")).or_default() += 1;
    }
    counts.retain(|_, count| *count > MAX_FILES);
    assert!(counts.is_empty(), "{counts:#?}");
}
