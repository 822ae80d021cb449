//! A package is not installed while one that it needs is being uninstalled.

use super::facts::Facts;
use crate::api::own::wait::{Wait, WaitReason};

pub(super) fn gate(facts: &Facts<'_>) -> Option<Wait> {
    let cut_off = facts.cut_off?;
    Some(WaitReason::Dependency { package: cut_off.package.into(), needs: cut_off.needs.into() }.into())
}
