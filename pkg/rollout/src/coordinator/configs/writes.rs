//! The writes that make a package's ConfigMap, or its copy, hold an edition.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use shoal_runtime::{Item, Write};

use super::edition::Edition;
use crate::{
    api::{own::format::FormatVersion, peer::spec::Package},
    observe::{
        context::Context,
        package_config_map::{ALIAS, CHANGED_KEYS, COPY_LABEL, PackageConfigMap, REVISION},
        rollout::RolloutView,
    },
};

const COPY_SUFFIX: &str = ".before-edit";

pub(super) fn copy_name(config_map: &str) -> String {
    [config_map, COPY_SUFFIX].concat()
}

/// The ConfigMap that this one is a copy of, or else its own name.
pub(super) fn original_name(config_map: &str) -> &str {
    config_map.strip_suffix(COPY_SUFFIX).unwrap_or(config_map)
}

type Stored<'a> = Option<Item<'a, PackageConfigMap>>;

pub(super) struct Writer<'a> {
    pub cx: &'a Context<'a>,
    pub rollout: &'a RolloutView<'a>,
    pub package_name: &'a str,
    pub package: &'a Package,
}

impl Writer<'_> {
    /// `None` if it holds the edition already.
    pub fn config_map(&self, name: &str, stored: Stored<'_>, edition: &Edition) -> Option<Write> {
        if self.is_up_to_date(stored, edition) {
            return None;
        }
        let kind = self.rollout.kind;
        let annotations = [
            ("name", self.rollout.name),
            ("Package.Name", self.package_name),
            ("Package.Version", &self.package.version),
        ];

        let mut object = self.object(name, edition);
        let metadata = &mut object.metadata;
        metadata.labels.get_or_insert_default().insert(kind.key("name"), self.rollout.name.into());
        for (suffix, value) in annotations {
            metadata.annotations.get_or_insert_default().insert(kind.key(suffix), value.into());
        }
        let Some(stored) = stored else { return Some(Write::create(&self.cx.inputs.package_configs, object)) };

        // It may have been the Skyhook's that this NodeWright supersedes.
        let mut patch = merge_patch(object, &stored, edition);
        patch["metadata"]["labels"][kind.other().key("name")] = Value::Null;
        for (suffix, _) in annotations {
            patch["metadata"]["annotations"][kind.other().key(suffix)] = Value::Null;
        }
        Some(stored.patch(patch))
    }

    /// The same for the copy of the ConfigMap `name`.
    pub fn copy(&self, name: &str, stored: Stored<'_>, edition: &Edition) -> Option<Write> {
        if self.is_up_to_date(stored, edition) {
            return None;
        }
        let mut object = self.object(&copy_name(name), edition);
        object.metadata.labels.get_or_insert_default().insert(COPY_LABEL.into(), self.rollout.name.into());
        Some(match stored {
            Some(stored) => stored.patch(merge_patch(object, &stored, edition)),
            None => Write::create(&self.cx.inputs.package_configs, object),
        })
    }

    fn is_up_to_date(&self, stored: Stored<'_>, edition: &Edition) -> bool {
        let is_ours = |stored: &PackageConfigMap| stored.owner.as_ref() == Some(&self.rollout.intent.uid);
        stored.is_some_and(|stored| is_ours(&stored) && edition.is_stored_in(&stored))
    }

    fn object(&self, name: &str, edition: &Edition) -> ConfigMap {
        let mut annotations = BTreeMap::from([
            (FormatVersion::ANNOTATION.into(), FormatVersion::CURRENT.to_string()),
            (REVISION.into(), edition.revision.clone()),
            (CHANGED_KEYS.into(), json!(edition.changed_keys).to_string()),
        ]);
        if let Some(alias) = &edition.alias {
            annotations.insert(ALIAS.into(), alias.clone());
        }

        let mut metadata = self.rollout.owned_meta(self.cx.settings, name);
        metadata.annotations = Some(annotations);
        ConfigMap { metadata, data: Some((*edition.files).clone()), ..ConfigMap::default() }
    }
}

/// Removes the files and the alias that `edition` lacks. Annotations that it does not know stay.
fn merge_patch(object: ConfigMap, stored: &PackageConfigMap, edition: &Edition) -> Value {
    let mut patch = json!(object);
    patch["metadata"]["annotations"][ALIAS] = json!(edition.alias);
    for removed in stored.files.keys().filter(|file| !edition.files.contains_key(*file)) {
        patch["data"][removed] = Value::Null;
    }
    patch
}
