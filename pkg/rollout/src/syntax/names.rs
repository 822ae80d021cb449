//! Names and label keys: which are valid, and how one is made to fit.

use sha2::{Digest, Sha256};

const LONGEST_LABEL: usize = 63;
const LONGEST_DOMAIN: usize = 253;

/// Letters and digits, with `punctuation` allowed anywhere but at the ends.
fn is_word(text: &str, punctuation: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    let is_allowed = |c: char| is_alphanumeric(c) || punctuation.contains(c);
    text.starts_with(is_alphanumeric) && text.ends_with(is_alphanumeric) && text.chars().all(is_allowed)
}

fn is_domain(text: &str) -> bool {
    text.len() <= LONGEST_DOMAIN && is_word(text, "-.") && text == text.to_lowercase()
}

/// The empty text, which a label may have, is not one.
pub(crate) fn is_label_value(text: &str) -> bool {
    text.len() <= LONGEST_LABEL && is_word(text, "-_.")
}

pub(crate) fn is_label_key(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => is_domain(prefix) && is_label_value(name),
        None => is_label_value(text),
    }
}

/// A name goes into a URL, so anything that no object could be called is refused first.
pub(crate) fn object_name(text: &str) -> Result<&str, String> {
    let is_valid = text.len() <= LONGEST_DOMAIN
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'));
    if is_valid { Ok(text) } else { Err(format!("{text:?} is not a name of lower-case letters, digits, - and .")) }
}

/// The peer's way of making a name that fits: cut, and add a hash of the whole.
pub(crate) fn safe_name(longest: usize, parts: &[&str]) -> String {
    let whole = parts.join("-").replace('.', "-");
    let suffix = format!("-{}", hex::encode(&Sha256::digest(&whole)[..4]));
    let kept = &whole[..whole.floor_char_boundary(longest - suffix.len())];
    format!("{kept}{suffix}").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_the_peers() {
        let name = safe_name(63, &["gpu", "tuning", "1.2.0", "apply", "node-1.lan"]);
        assert_eq!(name, "gpu-tuning-1-2-0-apply-node-1-lan-e0b6e950");
        assert_eq!(safe_name(63, &[&"n".repeat(200)]).len(), 63);
    }
}
