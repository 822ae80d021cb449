//! The rollouts that trials run.

use serde_json::{Value, json};
use shoal_lab::fleet::POOL_LABEL;

pub const ROLLOUT: &str = "bench";

#[derive(Clone, Copy)]
pub enum Job {
    /// One package, and no budget.
    Plain,
    /// Three packages, of which one reboots, a tenth of the nodes at a time.
    Rebooting,
}

impl Job {
    /// A Skyhook, which every version of the peer knows.
    pub fn manifest(self) -> Value {
        let mut spec = json!({"nodeSelectors": {"matchLabels": {POOL_LABEL: "gpu"}}});
        spec["packages"]["tuning"] = package("tuning");
        match self {
            Self::Plain => {}
            Self::Rebooting => {
                spec["packages"]["driver"] = package("driver");
                spec["packages"]["kernel"] = package("kernel");
                spec["packages"]["kernel"]["interrupt"] = json!({"type": "reboot"});
                spec["interruptionBudget"] = json!({"percent": 10});
            }
        }
        json!({"apiVersion": "skyhook.nvidia.com/v1alpha1", "kind": "Skyhook", "metadata": {"name": ROLLOUT}, "spec": spec})
    }

    /// The most nodes that it may have at work.
    pub fn budget(self, nodes: usize) -> Option<usize> {
        match self {
            Self::Plain => None,
            Self::Rebooting => Some(nodes / 10),
        }
    }
}

/// With its webhook off, the peer needs each package's name.
fn package(name: &str) -> Value {
    json!({"name": name, "version": "1.0.0", "image": format!("example.com/{name}")})
}
