//! Keeps a Flagger Canary's primary scaler, and pauses and resumes the user's.
//!
//! A kind of scaler is one implementation of [`ScalerReconciler`], which the pass calls directly.

#![warn(missing_docs)]

mod canary;
mod hpa;
mod keda;
mod planner;

use std::collections::BTreeMap;

use serde_json::Value;
use shoal_runtime::kube::api::ApiResource;

pub use self::{canary::Canary, planner::world};

/// What differs between kinds of scaler. All of it is pure.
pub trait ScalerReconciler: Send + Sync {
    /// The kind. Its CRD need not be installed.
    fn resource(&self) -> ApiResource;

    /// Turns a copy of the user's scaler into the primary's. It already targets the primary workload.
    fn make_primary(&self, canary: &Canary, copy: &mut Scaler);

    /// The merge patch that pauses the user's scaler, unless it is paused.
    fn pause(&self, _: &Scaler) -> Option<Value> {
        None
    }

    /// The merge patch that resumes the user's scaler, if it is paused.
    fn resume(&self, _: &Scaler) -> Option<Value> {
        None
    }
}

/// The kinds that shoal ships: HorizontalPodAutoscaler, and KEDA's ScaledObject.
pub fn built_in() -> Vec<Box<dyn ScalerReconciler>> {
    vec![Box::new(hpa::Hpa), Box::new(keda::ScaledObject)]
}

/// A scaler of any kind, without its status.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Scaler {
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its annotations.
    pub annotations: BTreeMap<String, String>,
    /// Its whole spec, so that fields which shoal does not know are copied too.
    pub spec: Value,
}

/// Ends the name of every primary.
const PRIMARY: &str = "-primary";
