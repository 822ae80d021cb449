//! The scaler's record of the last promotion. The user's scaler was edited to 9 replicas after it.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use shoal_release::{
    release::Release,
    snapshot::{Moment, Snapshot},
};
use shoal_runtime::{
    ObjectId, Sim, k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler, kube::api::ApiResource,
};

fn primarys_most_replicas(sim: &Sim) -> Result<Value> {
    let kind = ApiResource::erase::<HorizontalPodAutoscaler>(&());
    let mut primary = sim.get(&kind, &ObjectId::namespaced("default", "web-primary")).context("no primary")?;
    Ok(primary["spec"]["maxReplicas"].take())
}

#[test]
fn an_edit_still_waits_for_the_next_promotion() -> Result<()> {
    for release in Release::all()? {
        let snapshot = Snapshot::read(&release, Moment::AtRest)?;
        for promotion in [json!({"lastPromotedSpec": "third"}), json!({"trackedConfigs": {"configmap/web": "new"}})] {
            let mut sim = Sim::new(shoal_scaler::world(shoal_scaler::built_in()));
            for object in snapshot.objects("canaries").iter().chain(snapshot.objects("hpas")) {
                sim.put(object);
            }
            let outcome = sim.settle();
            assert!(outcome.writes().is_empty(), "{:?}", outcome.writes());
            assert_eq!(primarys_most_replicas(&sim)?, 5);

            let metadata = json!({"name": "web", "namespace": "default"});
            sim.update(json!({"apiVersion": "flagger.app/v1beta1", "kind": "Canary", "metadata": metadata, "status": promotion}));
            assert_eq!(primarys_most_replicas(&sim)?, 9);
        }
    }
    Ok(())
}
