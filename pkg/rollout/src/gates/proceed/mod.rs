//! May this node go on? Its shard asks at each step, and a node that may not go on may not start either.

mod dependency;
mod earlier_rollout;
mod facts;
mod ignore;
mod taint;

pub(crate) use self::facts::{CutOff, Facts};
use crate::api::own::wait::Wait;

type Gate = fn(&Facts<'_>) -> Option<Wait>;

/// All are asked, since conditions name the nodes behind each. The first that is closed gives the wait.
const GATES: &[Gate] = &[ignore::gate, taint::gate, earlier_rollout::gate, dependency::gate];

/// The reason of each gate that is closed.
pub(crate) fn closed(facts: &Facts<'_>) -> Vec<Wait> {
    GATES.iter().filter_map(|gate| gate(facts)).collect()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Taint;
    use serde_json::json;

    use super::*;
    use crate::{api::peer::spec::Spec, observe::node::ObservedNode, settings::Settings};

    #[test]
    fn each_gate_closes_for_its_own_reason() {
        let spec: Spec =
            serde_json::from_value(json!({"additionalTolerations": [{"key": "gpu", "operator": "Exists"}]})).unwrap();
        let ignored = ObservedNode::of(&json!({"metadata": {"labels": {"skyhook.nvidia.com/ignore": "true"}}}));
        let taint = |key: &str| Taint { key: key.into(), effect: "NoSchedule".into(), ..Taint::default() };
        let tolerated = ["node.kubernetes.io/unschedulable", "skyhook.nvidia.com", "gpu"].map(taint);
        let down = [taint("node.kubernetes.io/not-ready")];
        let open = Facts {
            settings: &Settings::default(),
            spec: &spec,
            node: &ObservedNode::default(),
            taints: &[],
            at_work: false,
            has_slot: false,
            earlier_rollout: None,
            cut_off: None,
        };
        let behind = Facts { earlier_rollout: Some("base"), ..open };
        let table = [
            (Facts { taints: &tolerated, ..open }, ""),
            (Facts { taints: &down, ..open }, "taint node.kubernetes.io/not-ready is not tolerated"),
            (Facts { taints: &down, at_work: true, ..open }, ""),
            (Facts { node: &ignored, ..behind }, "has the ignore label; waiting for earlier rollout base"),
            (Facts { has_slot: true, ..behind }, ""),
            (
                Facts { cut_off: Some(CutOff { package: "driver", needs: "kernel" }), ..open },
                "driver needs kernel, which is being uninstalled",
            ),
        ];
        for (facts, expected) in table {
            assert_eq!(closed(&facts).iter().map(Wait::to_string).collect::<Vec<_>>().join("; "), expected);
        }
    }
}
