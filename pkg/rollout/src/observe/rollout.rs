//! One pass's picture of every rollout, whichever kind spells it.

use std::{cell::OnceCell, collections::BTreeMap, sync::LazyLock, time::Duration};

use serde_json::{Value, json};
use shoal_runtime::{Item, ObjectId};

use super::{
    context::Context,
    inputs::coordinator_key,
    package_config_map::PackageConfigMap,
    rollout_object::{Intent, RolloutObject},
};
use crate::{
    api::peer::packages_json,
    api::{
        own::{
            ledger::{Ledger, OWNER_LABEL, Size},
            sealed::Sealed,
        },
        peer::{
            kind::{Dialect, Kind},
            node_keys::NodeKeys,
            policy::{DEFAULT_COMPARTMENT, Limits, Policy},
            spec::{Package, Spec},
            status::RolloutStatus,
            validate::{Problem, Reason},
        },
    },
    rules::lifecycle::Goal,
    settings::Settings,
    syntax::{digest::digest, time::remaining, version::is_lower},
};

/// How long a deleted Skyhook waits for a NodeWright of its name.
pub(crate) const SUCCESSOR_WAIT: Duration = Duration::from_secs(10);

/// A package's ConfigMap, as nodes must treat it.
pub(crate) struct Config<'a> {
    pub name: String,
    pub live: Option<Item<'a, PackageConfigMap>>,
    /// The keys that the latest update changed.
    pub changed_keys: &'a [String],
}

pub(crate) struct RolloutView<'a> {
    pub name: &'a str,
    pub kind: Kind,
    pub object: Item<'a, RolloutObject>,
    pub intent: &'a Intent,
    pub spec: &'a Spec,
    /// Its own, or until it has one, that of the Skyhook that it supersedes.
    pub status: &'a RolloutStatus,
    pub keys: NodeKeys,
    stored: Option<(Item<'a, Sealed<Ledger>>, &'a Ledger)>,
    /// `Ok(None)` if it names no policy.
    pub policy: Result<Option<&'a Policy>, Problem>,
    pub policy_digest: &'a str,
    pub configs: BTreeMap<&'a str, Config<'a>>,
    /// It is being deleted, and no successor is awaited any more.
    pub deleting: bool,
    pub awaits_successor: Option<Duration>,
    packages_json: OnceCell<(String, String)>,
}

impl<'a> RolloutView<'a> {
    pub fn new(cx: &Context<'a>, name: &'a str) -> Option<Self> {
        static NO_STATUS: LazyLock<RolloutStatus> = LazyLock::new(RolloutStatus::default);
        let skyhook = cx.object(Kind::Skyhook, name).filter(|skyhook| !skyhook.intent.superseded);
        let object = cx.object(Kind::NodeWright, name).or(skyhook)?;
        let RolloutObject { intent, status, .. } = object.value();
        let status = status.as_ref().or_else(|| skyhook?.value().status.as_ref()).unwrap_or(&NO_STATUS);
        let (kind, spec) = (intent.kind, &intent.spec);

        let ledger = cx.view.get(&cx.inputs.ledgers, &cx.id(name)).found();
        let stored = ledger.and_then(|item| Some((item, item.value().content.as_ref()?)));

        let named = ObjectId::cluster(&spec.deployment_policy);
        let find = |kind: Kind| cx.view.get(&cx.inputs.policies[kind as usize], &named).found();
        let found = find(kind).or_else(|| find(kind.other())).map(|policy| policy.value());
        let policy = match found.map(|found| &found.policy) {
            None if spec.deployment_policy.is_empty() => Ok(None),
            None => {
                Err(Problem::new(Reason::DeploymentPolicyNotFound, format!("DeploymentPolicy {named} does not exist")))
            }
            Some(Ok(policy)) => Ok(Some(policy)),
            Some(Err(why)) => Err(Problem::new(Reason::InvalidPolicy, format!("DeploymentPolicy {named}: {why}"))),
        };

        let key = coordinator_key(name);
        let configs = spec.packages.iter().map(|(package, Package { version, .. })| {
            let name = format!("{name}-{package}-{version}").to_lowercase();
            let live = cx.view.get(&cx.inputs.package_configs, &cx.id(&name)).found().filter(|live| live.key() == key);
            let own = live.and_then(|live| live.value().changed_keys.as_deref());
            (
                package.as_str(),
                Config { name, live, changed_keys: own.unwrap_or(status.changed_keys(package, version)) },
            )
        });
        let waits = intent.deleted.filter(|_| kind.dialect().awaits_successor);
        let awaits_successor = waits.and_then(|since| remaining(since, SUCCESSOR_WAIT, cx.now));
        Some(Self {
            name,
            kind,
            object,
            intent,
            spec,
            status,
            keys: NodeKeys::new(kind, name),
            stored: stored.filter(|(_, ledger)| ledger.owner == intent.uid),
            policy,
            policy_digest: found.map_or("", |found| &found.digest),
            configs: configs.collect(),
            deleting: intent.deleted.is_some() && awaits_successor.is_none(),
            awaits_successor,
            packages_json: OnceCell::new(),
        })
    }

    pub fn dialect(&self) -> &'static Dialect {
        self.kind.dialect()
    }

    pub fn ledger(&self) -> Option<&'a Ledger> {
        self.stored.map(|(_, ledger)| ledger)
    }

    pub fn ledger_item(&self) -> Option<Item<'a, Sealed<Ledger>>> {
        self.stored.map(|(item, _)| item)
    }

    pub fn ledger_uid(&self) -> &'a str {
        self.stored.map_or("", |(item, _)| item.uid())
    }

    pub fn size(&self) -> Size {
        self.ledger().map_or(Size::Unknown, |ledger| ledger.size)
    }

    /// Its spec cannot be trusted, so nothing on nodes is touched. It can still be deleted.
    pub fn is_invalid(&self) -> bool {
        self.intent.problem.is_some() && !self.deleting
    }

    pub fn is_complete(&self) -> bool {
        self.ledger().is_some_and(|ledger| ledger.complete == Some(self.intent.generation))
    }

    /// Whether later rollouts wait for it. One that was never valid has no claim to that.
    pub fn holds_back(&self) -> bool {
        let begun = !self.is_invalid() || self.ledger().is_some_and(|ledger| !ledger.packages.is_empty());
        begun && (self.intent.paused || !self.intent.disabled)
    }

    pub fn goal(&self, package: &Package) -> Goal {
        match (package.uninstall.enabled, self.deleting) {
            (true, true) => Goal::Uninstall,
            (true, false) if package.uninstall.apply => Goal::Uninstall,
            (false, true) => Goal::Leave,
            (true | false, false) => Goal::Install,
        }
    }

    /// Packages that the spec has dropped or lowered while they had `uninstall.enabled`.
    /// Nothing starts until the coordinator has seen that no node still has them.
    pub fn unchecked_removals(&self) -> impl Iterator<Item = (&'a String, &'a String)> {
        let accepted = self.ledger().into_iter().flat_map(|ledger| &ledger.packages);
        let guarded =
            accepted.filter(|(_, accepted)| accepted.guarded).map(|(name, accepted)| (name, &accepted.version));
        guarded.filter(|(name, old)| self.spec.packages.get(*name).is_none_or(|new| is_lower(&new.version, old)))
    }

    /// Every compartment with its limits. Without a policy there is one, with no strategy.
    pub fn compartments(&self) -> Vec<(&'a str, Limits)> {
        let Ok(Some(policy)) = self.policy else {
            return vec![(DEFAULT_COMPARTMENT, Limits { budget: self.spec.interruption_budget, strategy: None })];
        };
        let named =
            policy.compartments.iter().map(|c| (c.name.as_str(), Limits { budget: c.budget, strategy: c.strategy }));
        named.chain([(DEFAULT_COMPARTMENT, policy.default)]).collect()
    }

    /// The compartments whose selectors match these labels.
    pub fn matching<'l>(&self, labels: &'l BTreeMap<String, String>) -> impl Iterator<Item = &'a str> + use<'a, 'l> {
        let all = self.policy.as_ref().ok().copied().flatten().into_iter().flat_map(|policy| &policy.compartments);
        all.filter(|one| one.selector.matches(labels)).map(|one| one.name.as_str())
    }

    pub fn compartment_of(&self, labels: &BTreeMap<String, String>) -> &'a str {
        let rank = |name: &&str| self.ledger().and_then(|ledger| ledger.preference.iter().position(|one| one == name));
        self.matching(labels).min_by_key(rank).unwrap_or(DEFAULT_COMPARTMENT)
    }

    /// The text of `packages.json`, and a digest that also tells owners apart.
    pub fn packages_json(&self, settings: &Settings) -> &(String, String) {
        self.packages_json.get_or_init(|| {
            let text = packages_json::text(self.spec, settings.agent_image(self.kind));
            let digest = digest(&(&text, &self.intent.uid));
            (text, digest)
        })
    }

    /// The start of the metadata of a ledger or report.
    pub fn tied_metadata(&self, settings: &Settings, name: &str) -> Value {
        json!({"name": name, "namespace": settings.namespace, "labels": {OWNER_LABEL: self.intent.uid}})
    }

    /// The start of the metadata of a pod or ConfigMap. Once the rollout is being deleted it cannot
    /// be the owner, or the garbage collector might take what the uninstall needs.
    pub fn owned_metadata(&self, settings: &Settings, name: &str) -> Value {
        let mut metadata = self.tied_metadata(settings, name);
        if self.intent.deleted.is_none() {
            let resource = self.kind.resource();
            metadata["ownerReferences"] = json!([{
                "apiVersion": resource.api_version,
                "kind": resource.kind,
                "name": self.name,
                "uid": self.intent.uid,
                "controller": true,
                "blockOwnerDeletion": true,
            }]);
        }
        metadata
    }
}
