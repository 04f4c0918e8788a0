//! The modules use each other in one direction only, as `docs/architecture.md` lists them.

use regex::Regex;

/// Lowest first.
const ORDER: [&str; 15] = [
    "error",
    "interrupt",
    "proto",
    "value",
    "store",
    "catalog",
    "wal",
    "manifest",
    "table",
    "shard",
    "txn",
    "query",
    "files",
    "sql",
    "api",
];

#[test]
fn no_module_uses_one_above_it() {
    let inside = Regex::new(r"\bcrate::(\w+|\{[^;]*)").unwrap();
    let outside = Regex::new(r"\b(datafusion\w*|sqlparser)::").unwrap();
    let in_braces = Regex::new(r"(?:^\{|,)\s*(\w+)").unwrap();
    let rank = |name: &str| ORDER.iter().position(|module| *module == name);
    for (own, module) in ORDER.iter().enumerate() {
        let root = format!("{}/src/{module}", env!("CARGO_MANIFEST_DIR"));
        let patterns = [format!("{root}.rs"), format!("{root}/**/*.rs")];
        let files: Vec<_> =
            patterns.iter().flat_map(|p| glob::glob(p).unwrap().flatten()).collect();
        assert!(!files.is_empty(), "{module} has no files");
        for file in files {
            let text = std::fs::read_to_string(&file).unwrap();
            let code: Vec<_> =
                text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            let code = code.join("\n");
            let mut used = Vec::from_iter(outside.is_match(&code).then_some("query"));
            for (_, [path]) in inside.captures_iter(&code).map(|found| found.extract()) {
                used.push(path);
                used.extend(in_braces.captures_iter(path).map(|found| found.extract::<1>().1[0]));
            }
            for name in used {
                assert!(rank(name) <= Some(own), "{} uses {name}", file.display());
            }
        }
    }
}
