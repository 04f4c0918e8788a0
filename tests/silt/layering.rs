//! The modules use each other in one direction only, as `docs/architecture.md` lists them.

use regex::Regex;

/// Lowest first.
const ORDER: [&str; 14] = [
    "error", "proto", "value", "store", "catalog", "wal", "manifest", "table", "shard", "txn",
    "query", "files", "sql", "api",
];

#[test]
fn no_module_uses_one_above_it() {
    let used = Regex::new(r"(?m)(?:\bcrate::\{?|^use |^pub use )(\w+)").unwrap();
    let rank = |name: &str| {
        let name =
            if name.starts_with("datafusion") || name == "sqlparser" { "query" } else { name };
        ORDER.iter().position(|module| *module == name)
    };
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
            let code = code.join("\n").replace("\nuse crate::", "\ncrate::");
            for name in used.captures_iter(&code).map(|found| found[1].to_owned()) {
                let is_child = file.with_file_name(format!("{name}.rs")).exists();
                assert!(is_child || rank(&name) <= Some(own), "{} uses {name}", file.display());
            }
        }
    }
}
