//! Objects that a controller's own code cannot take.

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use shoal_runtime::{Gauge, Input, Sim, World, k8s_openapi::api::core::v1::Node, kube::api::ApiResource};

use crate::node;

#[derive(PartialEq)]
struct Picky;

impl<'de> Deserialize<'de> for Picky {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        assert_ne!(Value::deserialize(deserializer)?["metadata"]["name"], "poison", "a panic on purpose");
        Ok(Self)
    }
}

#[test]
fn an_object_whose_deserializer_panics_is_only_undecodable() {
    let mut world = World::new("picky");
    let nodes = world.input(Input::<Picky>::filtered_as(ApiResource::erase::<Node>(&())));
    world.plan(move |view, plan| {
        for id in view.undecodable(&nodes) {
            plan.subject(id.name()).gauge(Gauge::new(id.name(), "", 1));
        }
    });
    let mut sim = Sim::new(world).with(node("fine")).with(node("poison"));
    sim.settle();
    assert_eq!(sim.gauges(), [Gauge::new("poison", "", 1)]);
}
