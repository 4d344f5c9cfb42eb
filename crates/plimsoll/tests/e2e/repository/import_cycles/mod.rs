//! No crate has an import cycle between its modules or between its files.
//!
//! A module includes its descendants, so the features of the operator depend on each other in one
//! direction. The analysis is syntactic: a method call or a field access is not a dependency.

mod module_tree;
mod resolver;
mod rules;
mod workspace;

use std::io::ErrorKind;
use std::path::Path;

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![
        sync_test!(workspace_has_no_import_cycles),
        sync_test!(cycle_report_lists_import_lines),
        sync_test!(every_path_syntax_is_a_dependency),
        sync_test!(descendants_count_as_their_module),
        sync_test!(parent_depends_on_child_only_by_using_its_items),
        sync_test!(mutual_glob_imports_resolve),
        sync_test!(only_features_module_depends_on_every_feature),
    ]
}

fn workspace_has_no_import_cycles() -> Result<()> {
    let crates_directory = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("no parent")?;
    let violations = workspace::find_workspace_violations(crates_directory)?;
    ensure!(violations.is_empty(), "{}", violations.join("\n"));
    Ok(())
}

type SourceFiles<'a> = &'a [(&'a str, &'a str)];

/// The first of `files` is the crate root.
fn find_violations(files: SourceFiles) -> Result<Vec<String>> {
    rules::find_violations(Path::new(files[0].0), &|path| {
        let file = files.iter().find(|(name, _)| path == Path::new(name));
        file.map(|(_, source)| source.to_string()).ok_or(ErrorKind::NotFound.into())
    })
}

/// Compares the first line of each violation with `expected`.
fn ensure_violations(files: SourceFiles, expected: &[&str]) -> Result<()> {
    let violations = find_violations(files)?;
    let actual: Vec<_> = violations.iter().filter_map(|it| it.lines().next()).collect();
    ensure!(actual == expected, "expected {expected:?}, found {violations:#?} in {files:#?}");
    Ok(())
}

fn cycle_report_lists_import_lines() -> Result<()> {
    let violations = find_violations(&[
        ("lib.rs", "mod a; mod b; mod c;"),
        ("a.rs", "use crate::b::B; pub struct A;"),
        ("b.rs", "pub struct B;\nuse crate::c::C;"),
        ("c/mod.rs", "pub struct C;\n\nuse crate::a::A;"),
    ])?;
    let references =
        "    c/mod.rs:3: crate::a::A\n    a.rs:1: crate::b::B\n    b.rs:2: crate::c::C";
    let expected = [
        format!("module cycle: c -> a -> b -> c\n{references}"),
        format!("file cycle: c/mod.rs -> a.rs -> b.rs -> c/mod.rs\n{references}"),
    ];
    ensure!(violations == expected, "expected {expected:#?}, found {violations:#?}");
    Ok(())
}

fn every_path_syntax_is_a_dependency() -> Result<()> {
    let build_crate = |body: &str| {
        format!(
            "pub use a::A as Alias;
             mod a {{ use crate::b::B; pub struct A; pub fn run() {{}} pub const MAX: u8 = 1; }}
             mod b {{ pub struct B; {body} }}"
        )
    };
    for body in [
        "use crate::a::A;",
        "use super::{a::{A as _}};",
        "pub use crate::a::A;",
        "use crate::Alias;",
        "use crate::a::DefinedByMacro;",
        "use crate::a::{self as other}; fn f() { other::run() }",
        "use crate::a::*; fn f() { run() }",
        "use crate::a::*; fn f() { match 1 { MAX => {} } }",
        "use crate::a; fn a() { a::run() }",
        "fn f() { use crate::a::A; }",
        "fn f(_: Vec<crate::a::A>) {}",
        "fn f() { vec![(1, crate::a::run())]; }",
        "use crate::a; fn f() { vec![0..a::MAX]; }",
        "macro_rules! m { () => { $crate::a::run() } }",
        "#[serde(default = \"crate::a::run\")] struct S;",
        "struct S { #[arg(long, default_value_t = crate::a::MAX)] count: u8 }",
    ] {
        ensure_violations(&[("lib.rs", &build_crate(body))], &["module cycle: b -> a -> b"])?;
    }
    for body in [
        "/// [`crate::a::A`]\nconst PATH: &str = \"crate::a::A\";",
        "#[cfg(test)] mod tests { use crate::a::A; }",
        "#[cfg(test)] use crate::a::A;",
        "use other_crate::a::A;",
        "use crate::a::*; fn f(run: u8) -> u8 { run }",
        "use crate::a::*; fn f(b: B) { vec![b.run()]; }",
        "use crate::a::*; struct A; fn f(_: A) {}",
    ] {
        ensure_violations(&[("lib.rs", &build_crate(body))], &[])?;
    }
    Ok(())
}

fn descendants_count_as_their_module() -> Result<()> {
    ensure_violations(
        &[
            ("lib.rs", "mod top;"),
            ("top.rs", "mod a; mod b;"),
            ("top/a/mod.rs", "mod x; pub struct A;"),
            ("top/a/x.rs", "use crate::top::b::B;"),
            ("top/b.rs", "#[path = \"elsewhere.rs\"] mod y; pub struct B;"),
            ("top/elsewhere.rs", "use super::super::a::A;"),
        ],
        &["module cycle: top::b -> top::a -> top::b"],
    )
}

fn parent_depends_on_child_only_by_using_its_items() -> Result<()> {
    let child = ("run.rs", "use super::Shared; pub fn run() {}");
    let parent = "mod run; pub use run::run; struct Shared;";
    ensure_violations(&[("lib.rs", parent), child], &[])?;
    ensure_violations(
        &[("lib.rs", &format!("{parent} fn f() {{ run() }}")), child],
        &["file cycle: run.rs -> lib.rs -> run.rs"],
    )
}

fn mutual_glob_imports_resolve() -> Result<()> {
    let parent = "mod a; mod b; pub use a::*; pub use b::*;";
    let first = ("a.rs", "use super::*; pub struct A(B, String);");
    ensure_violations(&[("lib.rs", parent), first, ("b.rs", "pub struct B;")], &[])?;
    ensure_violations(
        &[("lib.rs", parent), first, ("b.rs", "use super::*; pub struct B(A);")],
        &["module cycle: b -> a -> b", "file cycle: b.rs -> a.rs -> b.rs"],
    )
}

fn only_features_module_depends_on_every_feature() -> Result<()> {
    let check_root = |root, expected: &[&str]| {
        let files = [
            ("lib.rs", root),
            ("features/mod.rs", "pub mod a; pub mod b; pub struct All(a::A, b::B);"),
            ("features/a.rs", "pub struct A;"),
            ("features/b.rs", "pub struct B(super::a::A);"),
        ];
        ensure_violations(&files, expected)
    };
    check_root("mod features; use features::{All, a::A};", &[])?;
    check_root(
        "mod features; use features::{a::A, b::B};",
        &["lib.rs depends on every feature, which only features/mod.rs may do"],
    )
}
