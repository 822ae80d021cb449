//! Names and label keys: which are valid, and how one is made to fit.

fn is_name(text: &str, longest: usize, inner: &[u8]) -> bool {
    let ends = [text.bytes().next(), text.bytes().last()];
    text.len() <= longest
        && ends.iter().all(|end| end.is_some_and(|byte| byte.is_ascii_alphanumeric()))
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || inner.contains(&byte))
}

pub(crate) fn is_label_value(text: &str) -> bool {
    is_name(text, 63, b"-_.")
}

pub(crate) fn is_label_key(text: &str) -> bool {
    let is_domain = |prefix: &str| is_name(prefix, 253, b"-.") && prefix == prefix.to_lowercase();
    text.split_once('/').map_or(is_label_value(text), |(prefix, name)| is_domain(prefix) && is_label_value(name))
}

/// The peer's way of making a name that fits: cut, and add a hash of the whole.
pub(crate) fn safe_name(longest: usize, parts: &[&str]) -> String {
    use sha2::Digest;
    let whole = parts.join("-").replace('.', "-");
    let hash = hex::encode(&sha2::Sha256::digest(&whole)[..4]);
    format!("{}-{hash}", &whole[..whole.floor_char_boundary(longest - 9)]).to_lowercase()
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
