use std::fs;

use crate::check;

/// The problems of a crate with these files. The first is its root.
fn problems(files: &[(&str, &str)], rooms: Option<&[String]>) -> Vec<String> {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let prefix = format!("{}/", directory.path().display());
    let found = check(&directory.path().join(files[0].0), rooms).unwrap();
    found.iter().map(|problem| problem.replace(&prefix, "")).collect()
}

/// The first line of each problem of a crate in one file.
fn headlines(source: &str, rooms: Option<&[String]>) -> Vec<String> {
    let found = problems(&[("lib.rs", source)], rooms);
    found.iter().map(|problem| problem.lines().next().unwrap().to_owned()).collect()
}

/// A crate in which `b` imports `a`, and `a` has this body.
fn with_body_of_a(body: &str) -> Vec<String> {
    let b =
        "mod b { use crate::a::A; pub struct B; pub fn make() {} pub mod deep { pub struct Deep; } by_macro!(Made); }";
    headlines(
        &format!("pub use b::{{B, B as Old, make}}; pub use std::fmt; {b} mod a {{ pub struct A; {body} }}"),
        None,
    )
}

#[test]
fn a_cycle_is_named_with_its_lines() {
    let files = [
        ("lib.rs", "mod node;"),
        ("node/mod.rs", "mod drain;\nmod pod;"),
        ("node/drain.rs", "pub struct Drain;\nuse super::pod::{\n    env::Env,\n};"),
        ("node/pod.rs", "pub mod env;"),
        ("node/pod/env.rs", "pub struct Env(crate::node::drain::Drain);"),
    ];
    let expected = "\
cycle: node::drain -> node::pod -> node::drain
  node::drain imports node::pod:
    node/drain.rs:3: super::pod::env::Env
  node::pod imports node::drain:
    node/pod/env.rs:1: crate::node::drain::Drain";
    assert_eq!(problems(&files, None), [expected]);
}

#[test]
fn every_way_to_name_an_item_is_an_import() {
    for body in [
        "use crate::b::B;",
        "use super::b::{deep::Deep as Other};",
        "use crate::b::*;",
        "use crate::B;",
        "use crate::Old;",
        "use crate::b::Made;",
        "pub use crate::b::B;",
        "use crate::b::{self}; fn f() { b::make() }",
        "use crate::*; fn f(_: B) {}",
        "fn f() { use crate::b::B; }",
        "fn f(_: Vec<super::B>) {}",
        "fn f() { crate::make() }",
        "fn f() { assert!(matches!(x, [crate::b::B])) }",
        "macro_rules! m { () => { $crate::b::make() } }",
        "#[arg(value_parser = crate::b::make)] struct S;",
        "#[serde(default = \"crate::b::make\")] struct S;",
        "impl crate::B {}",
    ] {
        assert_eq!(with_body_of_a(body), ["cycle: a -> b -> a"], "{body}");
    }
}

#[test]
fn tests_docs_and_other_crates_are_not() {
    for body in [
        "",
        "#[cfg(test)] mod tests { use crate::B; }",
        "#[cfg(test)] mod in_a_file_that_is_not_read;",
        "#[cfg(test)] use crate::B;",
        "impl A { #[cfg(test)] fn f(_: crate::B) {} }",
        "/// See [`crate::b::B`].\nstruct S;",
        "use other::b::B;",
        "use crate::fmt::Debug;",
        "use serde; fn f(b: u8) -> u8 { b }",
        "pub(in crate::b) struct S;",
    ] {
        assert_eq!(with_body_of_a(body), [""; 0], "{body}");
    }
}

#[test]
fn a_parents_own_items_are_a_node_and_its_re_exports_are_not_edges() {
    let with_parent = |items: &str| {
        let child = "mod child { use super::Shared; pub struct Child; pub fn run() {} }";
        headlines(&format!("mod parent {{ pub struct Shared; {child} {items} }}"), None)
    };
    for items in
        ["pub use child::Child;", "pub(crate) use self::child::*;", "pub use child::run; fn f(run: u8) { g(run) }"]
    {
        assert_eq!(with_parent(items), [""; 0], "{items}");
    }
    for items in [
        "use child::Child;",
        "fn f() { child::run() }",
        "pub use child::Child; fn f(_: Child) {}",
        "pub use child::run; fn f() { run() }",
    ] {
        assert_eq!(with_parent(items), ["cycle: parent -> parent::child -> parent"], "{items}");
    }
}

#[test]
fn a_function_may_have_the_name_of_a_module() {
    let source = "pub use planner::world;
        mod world { pub struct World; }
        mod planner { pub fn world(_: crate::world::World) { crate::peer::run() } }
        mod peer { pub fn run() { crate::world() } }";
    assert_eq!(headlines(source, None), ["cycle: peer -> planner -> peer"]);
}

#[test]
fn a_long_cycle_is_found_and_a_diamond_is_none() {
    let with_bottom = |body: &str| {
        let upper = "mod a { use crate::{b::T, c::T as U}; } mod b { use crate::d::V; } mod c { use crate::d::V; }";
        headlines(&format!("{upper} mod d {{ {body} }}"), None)
    };
    assert_eq!(with_bottom(""), [""; 0]);
    assert_eq!(with_bottom("use crate::a::W;"), ["cycle: a -> b -> d -> a"]);
}

#[test]
fn rooms_import_downward_and_the_list_is_whole() {
    let with_rooms = |rooms: &[&str]| {
        let rooms: Vec<_> = rooms.iter().map(ToString::to_string).collect();
        headlines("mod engine { mod pass { use crate::ring::Ring; } } mod ring { pub struct Ring; }", Some(&rooms))
    };
    assert_eq!(with_rooms(&["engine", "ring"]), [""; 0]);
    assert_eq!(with_rooms(&["ring", "engine"]), ["room engine imports ring, which is above it:"]);
    assert!(with_rooms(&["engine"])[0].starts_with("module ring is no room"));
    assert!(with_rooms(&["engine", "cache", "ring"])[0].starts_with("room cache is no module"));
}
