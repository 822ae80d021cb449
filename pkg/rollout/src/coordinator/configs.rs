//! Package ConfigMaps, and when an edit of one is released to the nodes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use shoal_runtime::Write;

use super::{headcount::Headcount, totals::Totals};
use crate::{
    api::{
        own::{ledger::Ledger, report::Flag},
        peer::{
            spec::Package,
            state::{State, entry_key},
        },
    },
    observe::{
        context::Context,
        inputs::coordinator_key,
        package_config_map::{ALIAS, CHANGED_KEYS, PackageConfigMap, REVISION, file_digests},
        rollout::RolloutView,
    },
    rules::lifecycle::Goal,
    syntax::digest::digest,
};

#[derive(Default)]
pub(super) struct Configs {
    pub writes: Vec<Write>,
    /// Packages whose edit waits for nodes to finish.
    pub held: Vec<String>,
    /// What `status.configUpdates` is to say.
    pub changed_keys: BTreeMap<String, Vec<String>>,
}

/// What a ConfigMap should be.
struct Wanted<'a> {
    revision: &'a str,
    alias: Option<&'a str>,
    keys: Vec<String>,
    /// Write the spec's data too.
    rewrite: bool,
}

pub(super) fn plan(
    cx: &Context<'_>,
    rollout: &RolloutView<'_>,
    ledger: &mut Ledger,
    totals: Option<&Totals<'_>>,
    headcount: &mut Headcount,
) -> Configs {
    let mut configs = Configs::default();
    let frozen =
        rollout.intent.paused || rollout.intent.problem.is_some() || rollout.unchecked_removals().next().is_some();
    // Status drops a package's keys with the package, and that is no reset.
    let marks: Vec<_> =
        rollout.spec.packages.iter().map(|(name, package)| format!("keys/{name}/{}", package.version)).collect();
    ledger.mirrored.retain(|mark| !mark.starts_with("keys/") || marks.contains(mark));
    for ((name, package), mark) in rollout.spec.packages.iter().zip(marks) {
        let config = &rollout.configs[name.as_str()];
        let mut keys = config.changed_keys.to_vec();
        // The peer's CLI clears the keys in status when it resets a package.
        if keys.is_empty() {
            ledger.mirrored.remove(&mark);
        } else if rollout.status.config_updates.contains_key(name) {
            ledger.mirrored.insert(mark);
        } else if ledger.mirrored.contains(&mark) {
            keys.clear();
        }
        configs.changed_keys.extend((!keys.is_empty()).then(|| (name.clone(), keys.clone())));

        let files = file_digests(&package.config_map);
        let digest = digest(&files);
        let in_use = !frozen && !package.config_map.is_empty() && rollout.goal(package) != Goal::Leave;
        let Some(item) = config.live else {
            if in_use {
                let object = render(
                    cx,
                    rollout,
                    name,
                    package,
                    None,
                    &Wanted { revision: &digest, alias: None, keys, rewrite: true },
                );
                configs.writes.push(Write::create(&cx.inputs.package_configs, object));
            }
            continue;
        };
        let live = item.value();
        let mut wanted = Wanted { revision: live.revision(), alias: live.alias.as_deref(), keys, rewrite: false };
        if in_use && live.digest == digest && live.is_altered() {
            // The peer made this update while it had the cluster, and has moved the nodes.
            let keys = rollout.status.changed_keys(name, &package.version).to_vec();
            wanted = Wanted { revision: &digest, alias: Some(live.revision()), keys, rewrite: false };
        } else if in_use && live.digest != digest && live.revision() == digest {
            // Someone edited the ConfigMap itself. Nodes never moved to that, so they need not move back.
            wanted.rewrite = true;
        } else if in_use && live.digest != digest {
            match release(rollout, name, package, live, &files, totals).filter(|_| headcount.agrees()) {
                Some(keys) => wanted = Wanted { revision: &digest, alias: None, keys, rewrite: true },
                None => configs.held.push(name.clone()),
            }
        }
        let owned = live.owner.as_ref() == Some(&rollout.intent.uid);
        let same =
            (live.revision.as_deref(), live.changed_keys.as_ref()) == (Some(wanted.revision), Some(&wanted.keys));
        if wanted.rewrite || !same || !owned {
            configs.writes.push(item.patch(render(cx, rollout, name, package, Some(live), &wanted)));
        }
    }
    let all = cx.view.under(&cx.inputs.package_configs, &coordinator_key(rollout.name));
    let unused = all.filter(|live| !frozen && rollout.configs.values().all(|config| config.name != live.name()));
    configs.writes.extend(unused.map(|live| live.delete()));
    configs
}

/// The keys to record, if the edit may go out now.
fn release(
    rollout: &RolloutView<'_>,
    name: &str,
    package: &Package,
    live: &PackageConfigMap,
    files: &BTreeMap<String, String>,
    totals: Option<&Totals<'_>>,
) -> Option<Vec<String>> {
    let totals = totals.filter(|totals| !totals.flags.contains_key(&Flag::Adopting))?;
    let key = entry_key(name, &package.version);
    let count = totals.packages.get(key.as_str()).cloned().unwrap_or_default();
    let changed = files.keys().chain(live.files.keys()).filter(|key| files.get(*key) != live.files.get(*key));
    let mut keys: BTreeSet<_> = changed.cloned().collect();
    if totals.entries(&key) == 0 {
        // No node has the package, so none has anything to be told.
        keys.clear();
    } else if count.settled < totals.all.members {
        // Holding a fix back from a node that needs it would hold it for ever.
        let needed = count.count(|_, state| state == State::Erroring) > 0
            || live.is_altered()
            || rollout.goal(package) == Goal::Uninstall;
        needed.then_some(())?;
        // The last update's interrupts are carried over only while some node may still owe them.
        if count.count(|stage, _| stage.is_configuring()) > count.settled {
            keys.extend(rollout.configs[name].changed_keys.iter().cloned());
        }
    }
    Some(keys.into_iter().collect())
}

/// The object to create, or the merge patch for `live`.
fn render(
    cx: &Context<'_>,
    rollout: &RolloutView<'_>,
    name: &str,
    package: &Package,
    live: Option<&PackageConfigMap>,
    wanted: &Wanted<'_>,
) -> Value {
    let mut metadata = rollout.owned_metadata(cx.settings, &rollout.configs[name].name);
    metadata["annotations"] = json!({REVISION: wanted.revision, CHANGED_KEYS: json!(wanted.keys).to_string()});
    let mut set = |field: &str, suffix: &str, value: &str| {
        metadata[field][rollout.kind.key(suffix)] = json!(value);
        live.iter().for_each(|_| metadata[field][rollout.kind.other().key(suffix)] = Value::Null);
    };
    set("labels", "name", rollout.name);
    set("annotations", "name", rollout.name);
    set("annotations", "Package.Name", name);
    set("annotations", "Package.Version", &package.version);
    live.iter().for_each(|_| metadata["annotations"][ALIAS] = json!(wanted.alias));

    let mut object = json!({"metadata": metadata});
    if wanted.rewrite {
        let removed = live.iter().flat_map(|live| live.files.keys()).map(|key| (key, None));
        let data: BTreeMap<_, _> =
            removed.chain(package.config_map.iter().map(|(key, text)| (key, Some(text)))).collect();
        object["data"] = json!(data);
    }
    object
}
