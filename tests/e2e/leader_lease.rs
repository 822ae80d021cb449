//! What a replica says when it cannot write the peer's leader Lease.

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_lab::{Options, api, eventually};

use crate::{SHORT_LEASE, lab};

const LEASE: &str = "3c22c1ae.nvidia.com";
const CAUSE: &str = "this Lease is frozen";
const BINDING: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/freeze";

/// RBAC would not do: a replica checks its permissions before it starts.
fn freeze() -> String {
    format!(
        r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: freeze}}
spec:
  matchConstraints:
    resourceRules:
    - {{apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [leases], resourceNames: ["{LEASE}"]}}
  validations:
  - {{expression: "false", reason: Forbidden, message: "{CAUSE}"}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{name: freeze}}
spec: {{policyName: freeze, validationActions: [Deny]}}
"#
    )
}

#[tokio::test]
async fn a_replica_that_is_refused_the_lease_from_the_start_says_why_once() -> Result<()> {
    let lab = lab(Options::nodes(1).flags(&[SHORT_LEASE])).await?;
    for object in api::documents(&freeze())? {
        lab.api.create(&object).await?;
    }
    let metadata = json!({"name": LEASE, "namespace": "skyhook"});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
    eventually("the policy to take effect", async || {
        let outcome = lab.api.create(&lease).await;
        if outcome.is_ok() {
            lab.api.delete(&api::path(&lease)).await?;
        }
        ensure!(outcome.is_err_and(|error| api::code(&error) == Some(403)));
        Ok(())
    })
    .await?;

    let replica = lab.spawn("shoal-0", |_| {}).await?;
    let refusals = || {
        let log = replica.process.log();
        log.lines().filter(|line| line.contains("refusing to work") && line.contains(CAUSE)).count()
    };
    eventually("the replica to say why it does not work", async || {
        ensure!(refusals() > 0, "its log is: {}", replica.process.log());
        Ok(())
    })
    .await?;

    lab.api.delete(BINDING).await?;
    eventually("the replica to take the Lease", async || {
        ensure!(replica.process.log().contains("holding the peer operator's leader Lease"));
        Ok(())
    })
    .await?;
    assert_eq!(refusals(), 1);
    Ok(())
}
