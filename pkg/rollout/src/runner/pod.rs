//! The stage and interrupt pods, as packages and the peer expect them.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::node_config_map;
use crate::{
    api::{
        own::record::{PackageRecord, Run},
        peer::{
            node_keys::{ABSENCE_TAINTS, CORDON_TAINT},
            spec::{Interrupt, InterruptKind, Package},
        },
    },
    observe::{
        rollout::RolloutView,
        stage_pod::{NODE_ANNOTATION, Purpose, RUN_ANNOTATION},
    },
    settings::Settings,
    syntax::{
        digest::digest,
        names::{is_label_value, safe_name},
        time::seconds_up,
    },
};

/// No scheduler has this name, so a pod stays unbound until its shard's owner binds it.
const SCHEDULER: &str = "shoal-binds-it";

/// Changing any of this restarts a running pod.
pub(crate) fn spec_digest(package: &Package) -> String {
    let Package { agent_image_override, env, resources, .. } = package;
    digest(&(package.repository(), package.digest(), agent_image_override, env, resources))
}

/// The part of a resource ID before the first underscore.
pub(crate) fn id_base(rollout: &RolloutView<'_>) -> String {
    format!("{}-{}-{}", rollout.name, rollout.intent.uid, rollout.intent.generation)
}

/// Where a stage pod started now copies its package.
pub(crate) fn dir(settings: &Settings, rollout: &RolloutView<'_>, package: &str, version: &str) -> String {
    let (root, intent) = (settings.copy_dir_root.trim_end_matches('/'), rollout.intent);
    format!("{root}/{}/{package}-{version}-{}-{}", rollout.name, intent.uid, intent.generation)
}

pub(crate) fn binding(node: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Binding", "target": {"apiVersion": "v1", "kind": "Node", "name": node}})
}

/// All that one pod is made from.
pub(crate) struct Blueprint<'a> {
    pub settings: &'a Settings,
    pub rollout: &'a RolloutView<'a>,
    pub node: &'a str,
    pub order: u64,
    pub name: &'a str,
    pub package: &'a Package,
    pub record: &'a PackageRecord,
    pub run: &'a Run,
}

impl Blueprint<'_> {
    pub fn render(&self) -> Value {
        let Self { settings, rollout, node, name, package, run, .. } = *self;
        let stage = run.stage.as_str();
        let interrupt = run.carries.as_ref().map(|(interrupt, _)| interrupt);
        let pod_name = match interrupt {
            Some(interrupt) => safe_name(63, &[rollout.name, stage, interrupt.kind.names().0, node]),
            None => safe_name(63, &[rollout.name, name, &run.version, stage, node]),
        };
        let mut metadata = rollout.owned_metadata(settings, &pod_name);
        let labels = [
            ("name", rollout.name.into()),
            ("package", format!("{name}-{}", run.version)),
            ("stage", stage.into()),
            ("generation", rollout.intent.generation.to_string()),
            ("node", if is_label_value(node) { node.into() } else { safe_name(63, &[node]) }),
        ];
        for (suffix, value) in labels.into_iter().chain(interrupt.map(|_| ("interrupt", "True".into()))) {
            metadata["labels"][rollout.kind.key(suffix)] = json!(value);
        }
        let purpose = Purpose {
            name: name.into(),
            version: run.version.clone(),
            skyhook: rollout.name.into(),
            stage: run.stage,
            image: package.repository().into(),
            container_sha: package.digest().into(),
            invalid: false,
        };
        metadata["annotations"] = json!({
            rollout.kind.key("package"): serde_json::to_string(&purpose).unwrap_or_default(),
            NODE_ANNOTATION: node,
            RUN_ANNOTATION: run.id,
        });

        let pause = json!({"cpu": "100m", "memory": "20Mi"});
        let mut spec = json!({
            "schedulerName": SCHEDULER,
            "restartPolicy": "OnFailure",
            "hostPID": true,
            "hostNetwork": true,
            "tolerations": self.tolerations(),
            "containers": [{"name": "pause", "image": settings.pause_image, "resources": {"requests": pause, "limits": pause}}],
            "volumes": [{"name": "root-mount", "hostPath": {"path": "/"}}],
        });
        if let Some(secret) = &settings.image_pull_secret {
            spec["imagePullSecrets"] = json!([{"name": secret}]);
        }
        match interrupt {
            Some(interrupt) => spec["initContainers"] = json!([self.interrupt_container(interrupt)]),
            None => self.fill_stage(&mut spec),
        }
        json!({"metadata": metadata, "spec": spec})
    }

    fn tolerations(&self) -> Vec<Value> {
        let runtime = self.settings.tolerated_taints(self.rollout.kind).into_iter();
        let runtime =
            runtime.map(|one| json!({"key": one.key, "operator": "Equal", "value": one.value, "effect": one.effect}));
        // With no time limit, or the pod would be evicted while its node reboots.
        let absence = ABSENCE_TAINTS.map(|key| json!({"key": key, "operator": "Exists", "effect": "NoExecute"}));
        let extra = self.rollout.spec.additional_tolerations.iter().map(|toleration| json!(toleration));
        [json!({"key": CORDON_TAINT, "operator": "Exists"})]
            .into_iter()
            .chain(runtime)
            .chain(extra)
            .chain(absence)
            .collect()
    }

    fn agent(&self, name: &str, args: Value, own_env: Vec<Value>, id_base: &str) -> Value {
        let Self { settings, rollout, package, run, .. } = *self;
        let under = |root: &str| format!("{}/{}", root.trim_end_matches('/'), rollout.name);
        let variables = [
            ("SKYHOOK_LOG_DIR", under(&settings.agent_log_root)),
            ("SKYHOOK_ROOT_DIR", under(&settings.copy_dir_root)),
            ("COPY_RESOLV", "false".into()),
            ("SKYHOOK_RESOURCE_ID", format!("{id_base}_{}_{}", self.name, run.version)),
            ("SKYHOOK_NODE_ORDER", self.order.to_string()),
        ];
        let env = own_env.into_iter().chain(variables.map(|(name, value)| json!({"name": name, "value": value})));
        let image = Some(package.agent_image_override.as_str()).filter(|image| !image.is_empty());
        json!({
            "name": name,
            "image": image.unwrap_or(settings.agent_image(rollout.kind)),
            "args": args,
            "env": env.collect::<Value>(),
            // shoal's own image runs as another user unless told.
            "securityContext": {"privileged": true, "runAsUser": 0, "runAsGroup": 0},
            "terminationMessagePolicy": "FallbackToLogsOnError",
        })
    }

    fn interrupt_container(&self, interrupt: &Interrupt) -> Value {
        let kind = json!(interrupt.kind.names().1);
        let payload = match interrupt.kind {
            InterruptKind::Service => format!(r#"{{"type":{kind},"services":{}}}"#, json!(interrupt.services)),
            // The peer's agent crashes on a list of services here.
            InterruptKind::Noop | InterruptKind::RestartAllServices | InterruptKind::Reboot => {
                format!(r#"{{"type":{kind}}}"#)
            }
        };
        let id = self.record.interrupt.clone().unwrap_or_default();
        let base = if id.repeat == 0 { id.base } else { format!("{}-{}", id.base, id.repeat) };
        let args = json!(["interrupt", "/root", self.record.dir, BASE64_STANDARD.encode(payload)]);
        let mut container = self.agent("interrupt", args, Vec::new(), &base);
        let resources = json!({"cpu": "500m", "memory": "256Mi"});
        container["resources"] = json!({"requests": resources, "limits": resources});
        container["volumeMounts"] = json!([root_mount()]);
        container
    }

    fn fill_stage(&self, spec: &mut Value) {
        let Self { rollout, node, name, package, record, run, .. } = *self;
        let node_volume = safe_name(63, &["metadata", node]);
        let mut volumes =
            vec![json!({"name": node_volume, "configMap": {"name": node_config_map::name(rollout.name, node)}})];
        let mut mounts =
            vec![root_mount(), json!({"name": node_volume, "mountPath": "/skyhook-package/node-metadata"})];
        if let Some(config) = rollout.configs.get(name).filter(|_| !package.config_map.is_empty()) {
            // `root-mount` is a valid package name, and volume names must differ.
            let volume = if name == "root-mount" { "root-mount-files" } else { name };
            volumes.push(json!({"name": volume, "configMap": {"name": config.name}}));
            // One mount a file, so that the image's other files in that directory show through.
            mounts.extend(config.live.iter().flat_map(|live| live.value().files.keys()).map(|file| {
                json!({"name": volume, "mountPath": format!("/skyhook-package/configmaps/{file}"), "subPath": file, "readOnly": true})
            }));
        }
        let image = match package.digest() {
            "" => format!("{}:{}", package.repository(), run.version),
            digest => format!("{}@{digest}", package.repository()),
        };
        let copy = json!({
            "name": format!("{name}-init"),
            "image": image,
            "command": ["/bin/sh"],
            "args": ["-c", "mkdir -p /root/${SKYHOOK_DIR} && cp -r /skyhook-package/* /root/${SKYHOOK_DIR}"],
            "env": [{"name": "SKYHOOK_DIR", "value": record.dir}],
            "securityContext": {"privileged": true},
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });
        let agent = |suffix: &str, mode: &str| {
            let env = package.env.iter().map(|variable| json!(variable)).collect();
            let args = json!([format!("{}{mode}", run.stage), "/root", record.dir]);
            self.agent(&format!("{name}-{}{suffix}", run.stage), args, env, &id_base(rollout))
        };
        let containers = [copy, agent("", ""), agent("check", "-check")].map(|mut container| {
            container["imagePullPolicy"] = json!(self.settings.pull_policy.as_str());
            container["volumeMounts"] = json!(mounts);
            if package.resources.is_set() {
                let given = &package.resources;
                container["resources"] = json!({
                    "requests": {"cpu": given.cpu_request, "memory": given.memory_request},
                    "limits": {"cpu": given.cpu_limit, "memory": given.memory_limit},
                });
            }
            container
        });
        spec["initContainers"] = json!(containers);
        spec["volumes"].as_array_mut().into_iter().for_each(|all| all.append(&mut volumes));
        if let Some(grace) = package.graceful_shutdown {
            spec["terminationGracePeriodSeconds"] =
                json!(seconds_up(std::time::Duration::from_secs(grace.0.as_secs())));
        }
        if run.retries.is_some() {
            spec["restartPolicy"] = json!("Never");
        }
        if run.timeout > 0 {
            // The kubelet then holds the limit even while no replica is up.
            spec["activeDeadlineSeconds"] = json!(run.timeout);
        }
    }
}

fn root_mount() -> Value {
    json!({"name": "root-mount", "mountPath": "/root", "mountPropagation": "HostToContainer"})
}
