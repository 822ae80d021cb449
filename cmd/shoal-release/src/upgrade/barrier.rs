//! Lets only so many nodes of each rollout past `post-interrupt`. The rollouts then outlast every replacement,
//! however fast the machine is.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use shoal_lab::{
    Lab,
    fleet::{Behaviour, StagePod},
};

#[derive(Default)]
pub struct Barrier {
    width: usize,
    /// By rollout, the nodes that have come to the barrier, in order.
    arrivals: Arc<Mutex<BTreeMap<String, Vec<String>>>>,
}

impl Barrier {
    /// How many nodes of each rollout may pass.
    pub fn width(&self) -> usize {
        self.width
    }

    pub fn widen(&mut self, lab: &Lab, by: usize) {
        self.width += by;
        let width = self.width;
        let arrivals = self.arrivals.clone();
        lab.fleet.script(move |pod: &StagePod| {
            if pod.stage != "post-interrupt" {
                return Behaviour::Succeed;
            }
            let mut arrivals = arrivals.lock();
            let queue = arrivals.entry(pod.rollout.clone()).or_default();
            if !queue.contains(&pod.node) {
                queue.push(pod.node.clone());
            }
            if queue.iter().take(width).any(|node| *node == pod.node) { Behaviour::Succeed } else { Behaviour::Hang }
        });
    }

    pub fn holds_a_node_of(&self, rollout: &str) -> bool {
        self.arrivals.lock().get(rollout).is_some_and(|queue| queue.len() > self.width)
    }
}
