//! The objects of a cluster at one revision of its etcd.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use shoal_lab::{
    Lab,
    api::{self, Api},
};

use crate::release::Release;

/// When, in the life of the scene, a snapshot is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// The NodeWright's ledger holds tickets that no node has taken yet.
    Admitting,
    /// Every node has got as far as its role lets it.
    MidRollout,
    /// All is complete, a config update included, and the replicas have exited.
    AtRest,
}

impl Moment {
    /// The path of one of its files, within a release's directory.
    pub fn file(self, stem: &str) -> String {
        let directory = match self {
            Self::Admitting => "admitting",
            Self::MidRollout => "mid-rollout",
            Self::AtRest => "at-rest",
        };
        format!("{directory}/{stem}.json")
    }
}

struct Collection {
    /// The stem of its file.
    name: &'static str,
    url: &'static str,
    /// Where the API server keeps it, under `/registry`.
    etcd_prefix: &'static str,
}

/// Owners come before what they own, or the garbage collector would undo a restore.
const COLLECTIONS: [Collection; 13] = [
    Collection { name: "nodes", url: "/api/v1/nodes", etcd_prefix: "minions" },
    Collection {
        name: "nodewrights",
        url: "/apis/nodewright.nvidia.com/v1alpha1/nodewrights",
        etcd_prefix: "nodewright.nvidia.com/nodewrights",
    },
    Collection {
        name: "skyhooks",
        url: "/apis/skyhook.nvidia.com/v1alpha1/skyhooks",
        etcd_prefix: "skyhook.nvidia.com/skyhooks",
    },
    Collection {
        name: "policies",
        url: "/apis/nodewright.nvidia.com/v1alpha1/deploymentpolicies",
        etcd_prefix: "nodewright.nvidia.com/deploymentpolicies",
    },
    Collection {
        name: "limits",
        url: "/apis/shoal.dev/v1alpha1/disruptionlimits",
        etcd_prefix: "shoal.dev/disruptionlimits",
    },
    Collection { name: "ledgers", url: "/apis/shoal.dev/v1alpha1/rollouts", etcd_prefix: "shoal.dev/rollouts" },
    Collection { name: "reports", url: "/apis/shoal.dev/v1alpha1/shardreports", etcd_prefix: "shoal.dev/shardreports" },
    Collection { name: "configmaps", url: "/api/v1/namespaces/skyhook/configmaps", etcd_prefix: "configmaps" },
    Collection { name: "pods", url: "/api/v1/pods", etcd_prefix: "pods" },
    Collection { name: "pdbs", url: "/apis/policy/v1/poddisruptionbudgets", etcd_prefix: "poddisruptionbudgets" },
    Collection { name: "leases", url: "/apis/coordination.k8s.io/v1/namespaces/skyhook/leases", etcd_prefix: "leases" },
    Collection { name: "canaries", url: "/apis/flagger.app/v1beta1/canaries", etcd_prefix: "flagger.app/canaries" },
    Collection {
        name: "hpas",
        url: "/apis/autoscaling/v2/horizontalpodautoscalers",
        etcd_prefix: "horizontalpodautoscalers",
    },
];

/// Kubernetes puts it into every namespace, with the cluster's own certificate.
const ROOT_CERTIFICATE: &str = "kube-root-ca.crt";

pub struct Snapshot {
    by_collection: BTreeMap<&'static str, Vec<Value>>,
}

impl Snapshot {
    /// The cluster as it is now.
    pub async fn take(api: &Api) -> Result<Self> {
        let revision = api::version(&api.get("/api/v1/namespaces?limit=1").await?);
        Self::take_at(api, revision).await
    }

    /// The cluster as it was at a resource version. All kinds share one etcd, so one number serves for all.
    pub async fn take_at(api: &Api, revision: u64) -> Result<Self> {
        let mut by_collection = BTreeMap::new();
        for collection in &COLLECTIONS {
            let url = format!("{}?resourceVersion={revision}&resourceVersionMatch=Exact", collection.url);
            by_collection.insert(collection.name, objects_of(&api.get(&url).await?));
        }
        Ok(Self { by_collection })
    }

    pub fn read(release: &Release, moment: Moment) -> Result<Self> {
        let mut by_collection = BTreeMap::new();
        for collection in &COLLECTIONS {
            by_collection.insert(collection.name, release.read_json(&moment.file(collection.name))?);
        }
        Ok(Self { by_collection })
    }

    pub fn write(&self, release: &Release, moment: Moment) -> Result<()> {
        for (name, objects) in &self.by_collection {
            release.write_json(&moment.file(name), objects)?;
        }
        Ok(())
    }

    /// # Panics
    /// If no collection has this name.
    pub fn objects(&self, collection: &str) -> &[Value] {
        &self.by_collection[collection]
    }

    /// Puts every object into the lab's etcd, as restoring a backup does.
    ///
    /// A create through the API server would give each a new UID, and ledgers, reports and tickets name UIDs.
    pub async fn restore(&self, lab: &Lab) -> Result<()> {
        for collection in &COLLECTIONS {
            for object in self.objects(collection.name) {
                put(lab.cluster.etcd_url(), collection, object).await?;
                let uid = &object["metadata"]["uid"];
                lab.api
                    .until(&api::path(object), "a restored object", |found| found["metadata"]["uid"] == *uid)
                    .await?;
            }
        }
        Ok(())
    }
}

/// The items of a list, each with its type and without the API server's record of who wrote which field.
fn objects_of(list: &Value) -> Vec<Value> {
    let kind = api::text(&list["kind"]).trim_end_matches("List");
    let mut objects = api::items(&list["items"]).to_vec();
    objects.retain(|object| api::name(object) != ROOT_CERTIFICATE);
    for object in &mut objects {
        object["apiVersion"] = list["apiVersion"].clone();
        object["kind"] = kind.into();
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.remove("managedFields");
        }
    }
    objects
}

async fn put(etcd_url: &str, collection: &Collection, object: &Value) -> Result<()> {
    let key = match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/registry/{}/{namespace}/{}", collection.etcd_prefix, api::name(object)),
        None => format!("/registry/{}/{}", collection.etcd_prefix, api::name(object)),
    };
    let body = json!({"key": BASE64_STANDARD.encode(&key), "value": BASE64_STANDARD.encode(object.to_string())});

    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let request = agent.post(format!("{etcd_url}/v3/kv/put"));
    let sent = tokio::task::spawn_blocking(move || request.send(body.to_string())).await?;
    sent.with_context(|| format!("cannot put {key} into etcd"))?;
    Ok(())
}
