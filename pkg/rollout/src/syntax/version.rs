//! The order of package versions.

/// The order of a version: `[v]MAJOR[.MINOR[.PATCH[-pre][+build]]]`, missing parts being 0.
pub(crate) fn version_order(text: &str) -> Option<semver::Version> {
    let bare = text.strip_prefix('v').unwrap_or(text);
    let short = bare.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let padding = if short { ".0".repeat(2_usize.saturating_sub(bare.matches('.').count())) } else { String::new() };
    let version = semver::Version::parse(&format!("{bare}{padding}")).ok()?;
    Some(semver::Version { build: semver::BuildMetadata::EMPTY, ..version })
}

pub(crate) fn is_lower(a: &str, b: &str) -> bool {
    a != b && version_order(a).zip(version_order(b)).is_some_and(|(a, b)| a < b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_order_as_semver_with_missing_parts_as_zero() {
        assert!(is_lower("1.2", "v1.10") && is_lower("1.0.0-rc.1", "1"));
        assert!(!is_lower("1.2", "1.2.0") && !is_lower("1.2.0+a", "1.2.0+b"));
        for bad in ["", "01.2", "1.2-rc", "1.2.3.4", "latest", "1."] {
            assert_eq!(version_order(bad), None, "{bad}");
        }
    }
}
