//! Runs a stage as a pod.

pub mod node_config_map;
pub mod pod;
