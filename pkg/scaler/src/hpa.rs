//! HorizontalPodAutoscaler. It needs no pause, since it leaves a workload with no replicas alone.

use shoal_runtime::{k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler, kube::api::ApiResource};

use crate::{canary::Canary, reconciler::ScalerReconciler, scaler::Scaler};

pub(crate) struct Hpa;

impl ScalerReconciler for Hpa {
    fn resource(&self) -> ApiResource {
        ApiResource::erase::<HorizontalPodAutoscaler>(&())
    }

    fn make_primary(&self, canary: &Canary, copy: &mut Scaler) {
        copy.annotations.clear();
        canary.override_replicas(&mut copy.spec, "minReplicas", "maxReplicas");
    }
}
