//! The names of a pod's interfaces.

/// The kernel's limit.
const LONGEST_NAME: usize = 15;

pub(crate) fn is_valid(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    name.len() <= LONGEST_NAME && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.bytes().all(is_plain)
}

/// Never attached or detached, whatever the status says.
pub(crate) fn is_reserved(name: &str) -> bool {
    matches!(name, "lo" | "eth0")
}

/// The first of `net1`, `net2` and so on that is not taken.
pub(crate) fn first_free(is_taken: impl Fn(&str) -> bool) -> String {
    let mut number = 1;
    loop {
        let name = format!("net{number}");
        if !is_taken(&name) {
            return name;
        }
        number += 1;
    }
}
