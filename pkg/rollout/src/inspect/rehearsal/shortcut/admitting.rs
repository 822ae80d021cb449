//! What a shortcut must know of the rollout whose tickets it takes.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ApiResource;
use serde_json::Value;
use shoal_runtime::{ObjectId, Sim};

use crate::{
    api::{
        decode::decode,
        peer::{kind::Kind, node_keys::NodeKeys, spec::Spec},
    },
    observe::node_config_map,
};

/// A rollout, as it is when it issues some tickets.
pub(super) struct AdmittingRollout<'a> {
    pub name: &'a str,
    pub kind: Kind,
    pub keys: NodeKeys,
    pub spec: Spec,
    /// The package ConfigMaps of all rollouts.
    pub configs: Vec<Value>,
}

impl<'a> AdmittingRollout<'a> {
    pub fn find(sim: &Sim, name: &'a str) -> Option<Self> {
        let stored = |kind: Kind| Some((kind, sim.get(&kind.resource(), &ObjectId::cluster(name))?));
        let (kind, object) = stored(Kind::NodeWright).or_else(|| stored(Kind::Skyhook))?;
        let spec = decode("spec", &object["spec"]).ok()?.value;

        let mut configs = sim.list(&ApiResource::erase::<ConfigMap>(&()));
        configs.retain(|config| !is_of_a_node(config));
        Some(Self { name, kind, keys: NodeKeys::new(kind, name), spec, configs })
    }
}

pub(in crate::inspect::rehearsal) fn is_of_a_node(config_map: &Value) -> bool {
    Kind::ALL.into_iter().any(|kind| config_map["metadata"]["labels"][kind.key(node_config_map::LABEL)].is_string())
}
