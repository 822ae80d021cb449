//! Edits a small library, and compares what the real rustdoc says of it before and after.

use std::{fs, process::Command, sync::LazyLock};

use shoal_lab::process::run;

use super::{
    compare::{Listing, breaks},
    facts, rustdoc,
};

const RELEASED: &str = "
    mod engine {
        #[derive(Clone)]
        pub struct Shards { count: u16 }
        impl Shards {
            pub fn new(count: u16) -> Self { loop {} }
            pub fn map<T: Send>(&self, value: T) -> Option<T> { loop {} }
        }
    }
    pub use engine::Shards;
    pub fn run(shards: &Shards) {}
    pub fn crds() {}
    pub struct Point { pub x: u8 }
    pub enum Kind { Old(u8), New }
    #[non_exhaustive] pub struct Config { pub name: String }
    #[non_exhaustive] pub enum Fate { Land }
    pub trait Scaler { fn pause(&self); fn resume(&self) {} }
";

/// A text to find in [`RELEASED`], and what replaces it.
type Edit<'a> = (&'a str, &'a str);

fn listing(source: &str, pinned: &Listing) -> Listing {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("lib.rs");
    fs::write(&file, source).unwrap();
    let mut command = Command::new(rustdoc::WRAPPER);
    run(command.args(rustdoc::FLAGS).arg("--edition=2024").arg(file).arg("-o").arg(directory.path())).unwrap();
    facts::list(&[rustdoc::read(&directory.path().join("lib.json")).unwrap()], pinned)
}

fn breaks_after(edits: &[Edit<'_>]) -> Vec<String> {
    // Through its text, as a pin goes.
    static PINNED: LazyLock<Listing> =
        LazyLock::new(|| listing(RELEASED, &Listing::default()).to_string().parse().unwrap());

    let mut source = RELEASED.to_owned();
    for (old, new) in edits {
        assert!(source.contains(old), "the library has no {old}");
        source = source.replace(old, new);
    }
    breaks(&PINNED, &listing(&source, &PINNED))
}

#[track_caller]
fn assert_breaks(edit: Edit<'_>, expected: &str) {
    let found = breaks_after(&[edit]);
    assert!(found.iter().any(|one| one.contains(expected)), "{edit:?} gives {found:#?}");
}

#[test]
fn a_removed_item_breaks() {
    assert_eq!(breaks_after(&[("pub fn crds() {}", "")]), ["lost lib::crds: fn()"]);
    assert_breaks(("pub fn new", "pub(crate) fn new"), "lost lib::Shards::new: fn(u16) -> lib::Shards");
    assert_breaks(("pub name", "name"), "lost lib::Config.name: field std::String");
    assert_breaks(("Shards", "Replica"), "lost lib::Shards: struct");
}

#[test]
fn a_changed_signature_breaks() {
    assert_eq!(
        breaks_after(&[("run(shards: &Shards)", "run(shards: &mut Shards)")]),
        ["lost lib::run: fn(&lib::Shards)\n  now lib::run: fn(&mut lib::Shards)"]
    );
    assert_breaks(("T: Send", "T: Send + Sync"), "lost lib::Shards::map");
    assert_breaks(("Option<T>", "Vec<T>"), "lost lib::Shards::map");
    assert_breaks(("pub fn crds", "pub async fn crds"), "lost lib::crds");
    assert_breaks(("Old(u8)", "Old(u16)"), "lost lib::Kind::Old.0: field u8");
}

#[test]
fn a_lost_trait_breaks() {
    assert_breaks(("#[derive(Clone)]", ""), "lost lib::Shards: impl std::Clone");
    assert_breaks(("{ count: u16 }", "{ count: std::rc::Rc<u16> }"), "lost lib::Shards: impl std::Send");
}

#[test]
fn a_new_duty_for_implementors_breaks() {
    assert_breaks(("fn pause(&self);", "fn pause(&self); fn stop(&self);"), "lib::Scaler::stop is newly required");
    assert_breaks(("fn resume(&self) {}", "fn resume(&self);"), "lib::Scaler::resume is newly required");
    assert_breaks(("trait Scaler", "trait Scaler: Send"), "lost lib::Scaler: bounded by []");
    assert_breaks(("fn pause(&self);", "fn pause(&self); fn all<T>(&self) {}"), "lost lib::Scaler: usable as dyn");
}

#[test]
fn an_exhaustive_type_that_grows_breaks() {
    assert_breaks(("pub x: u8", "pub x: u8, pub y: u8"), "lost lib::Point: exactly {x}");
    assert_breaks(("pub x: u8", "pub x: u8, y: u8"), "lost lib::Point: exactly {x}");
    assert_breaks(("New }", "New, Newer }"), "lost lib::Kind: exactly {New, Old}");
    assert_breaks(("Old(u8)", "Old(u8, u8)"), "lost lib::Kind::Old: exactly tuple of 1");
    assert_breaks(("pub enum Kind", "#[non_exhaustive] pub enum Kind"), "lost lib::Kind: exactly");
}

#[test]
fn additions_do_not_break() {
    let edits = [
        ("pub fn crds() {}", "pub const fn crds() {} pub trait Gate { fn open(&self); }"),
        ("#[derive(Clone)]", "#[derive(Clone, Debug)]"),
        ("{ count: u16 }", "{ count: u16, name: String }"),
        ("pub name: String", "pub name: String, pub shards: u16"),
        ("{ Land }", "{ Land, Delay }"),
        ("fn pause(&self);", "fn pause(&self) {} fn stop(&self) {}"),
    ];
    assert_eq!(breaks_after(&edits), [""; 0]);
}

#[test]
fn another_spelling_of_a_signature_does_not_break() {
    let edits = [
        ("new(count: u16) -> Self", "new(shards: u16) -> Shards"),
        ("map<T: Send>(&self, value: T) -> Option<T>", "map<V>(&self, it: V) -> std::option::Option<V> where V: Send"),
    ];
    assert_eq!(breaks_after(&edits), [""; 0]);
}

#[test]
fn a_type_may_move_and_be_renamed_while_its_old_name_stays() {
    let edits = [
        ("Shards", "Replica"),
        ("mod engine", "mod room"),
        ("pub use engine::Replica;", "pub use room::*; #[doc(hidden)] pub use room::Replica as Shards;"),
    ];
    assert_eq!(breaks_after(&edits), [""; 0]);
}
