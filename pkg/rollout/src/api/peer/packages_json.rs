//! `packages.json`, which tells a package about the others of its rollout.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::spec::{Package, Spec};
use crate::syntax::image::Image;

pub(crate) fn text(spec: &Spec, agent_image: &str) -> String {
    let packages: BTreeMap<_, _> =
        spec.packages.iter().map(|(name, package)| (name, describe(name, package))).collect();
    let agent_version = Image::parse(agent_image).tag.unwrap_or_default();
    json!({"agentVersion": agent_version, "packages": packages}).to_string()
}

fn describe(name: &str, package: &Package) -> Value {
    let mut description = json!({"name": name, "version": package.version, "image": package.repository()});
    if !package.agent_image_override.is_empty() {
        description["agentImageOverride"] = json!(package.agent_image_override);
    }
    if let Some(interrupt) = &package.interrupt {
        description["interrupt"] = json!(interrupt);
    }
    if !package.config_interrupts.is_empty() {
        description["configInterrupts"] = json!(package.config_interrupts);
    }
    description
}
