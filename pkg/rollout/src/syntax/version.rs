//! The order of package versions.

use semver::{BuildMetadata, Version};

/// The order of a version: `[v]MAJOR[.MINOR[.PATCH[-pre][+build]]]`, missing parts being 0.
pub(crate) fn version_order(text: &str) -> Option<Version> {
    let bare = text.strip_prefix('v').unwrap_or(text);
    let version = Version::parse(&with_three_parts(bare)).ok()?;
    Some(Version { build: BuildMetadata::EMPTY, ..version })
}

/// Only a version of numbers alone may leave parts out.
fn with_three_parts(version: &str) -> String {
    let is_numeric = version.chars().all(|c| matches!(c, '0'..='9' | '.'));
    match version.split('.').count() {
        1 if is_numeric => format!("{version}.0.0"),
        2 if is_numeric => format!("{version}.0"),
        _ => version.into(),
    }
}

/// False if either is not a version.
pub(crate) fn is_lower(version: &str, other: &str) -> bool {
    // Most calls compare a version with itself, which needs no parsing.
    if version == other {
        return false;
    }
    version_order(version).zip(version_order(other)).is_some_and(|(version, other)| version < other)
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
