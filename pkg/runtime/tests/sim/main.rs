//! The runtime through its simulator.

mod answers;
mod backoff;
mod decoding;

use serde_json::{Value, json};

fn node(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})
}
