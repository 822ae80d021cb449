//! A library's top-level modules are its rooms. Each imports only from those that are listed after it.

use std::collections::BTreeMap;

use crate::module::{Import, Modules, lines};

const LIST: &str = "package.metadata.shoal.rooms in Cargo.toml";

pub fn check(rooms: &[String], modules: &Modules, imports: &[Import]) -> Vec<String> {
    let top_level: Vec<_> = modules.keys().filter(|path| path.len() == 1).map(|path| &path[0]).collect();
    let unlisted = top_level.iter().filter(|module| !rooms.contains(module));
    let unlisted = unlisted.map(|module| format!("module {module} is no room; move it into one, or add it to {LIST}"));
    let absent = rooms.iter().filter(|room| !top_level.contains(room));
    let absent = absent.map(|room| format!("room {room} is no module; remove it from {LIST}"));

    unlisted.chain(absent).chain(upward_imports(rooms, imports)).collect()
}

fn upward_imports(rooms: &[String], imports: &[Import]) -> Vec<String> {
    let position = |module: &[String]| rooms.iter().position(|room| Some(room) == module.first());
    let mut by_rooms = BTreeMap::<_, Vec<_>>::new();
    for import in imports {
        if let (Some(from), Some(to)) = (position(&import.from), position(&import.to))
            && to < from
        {
            by_rooms.entry((&rooms[from], &rooms[to])).or_default().push(import);
        }
    }
    by_rooms
        .iter()
        .map(|((from, to), imports)| format!("room {from} imports {to}, which is above it:{}", lines(imports)))
        .collect()
}
