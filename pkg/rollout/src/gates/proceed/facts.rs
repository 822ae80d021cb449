//! What a proceed gate may look at. `node/facts/gather.rs` fills it in.

use k8s_openapi::api::core::v1::Taint;

use crate::{api::peer::spec::Spec, observe::node::ObservedNode, settings::Settings};

pub(crate) struct Facts<'a> {
    pub settings: &'a Settings,
    pub spec: &'a Spec,
    pub node: &'a ObservedNode,
    /// The taints that the node will have after this pass.
    pub taints: &'a [Taint],
    /// It counts against the budget already.
    pub at_work: bool,
    /// It has a slot under some DisruptionLimit.
    pub has_slot: bool,
    /// The first rollout before this one that is unfinished here.
    pub earlier_rollout: Option<&'a str>,
    /// Set when all that is left to do is cut off.
    pub cut_off: Option<CutOff<'a>>,
}

/// A package that cannot be installed, because one that it needs is being uninstalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CutOff<'a> {
    pub package: &'a str,
    pub needs: &'a str,
}
