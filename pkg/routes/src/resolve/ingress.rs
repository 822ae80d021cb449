//! Which Ingress gets each host. The oldest does.

use std::{cmp::Reverse, collections::BTreeMap, fmt};

use shoal_runtime::{ObjectId, k8s_openapi::jiff::Timestamp};

use super::{
    passthrough,
    resolution::{IngressVerdict, Resolution},
    scene::Scene,
    sites,
};
use crate::{
    problem::Problem,
    table::{Host, Site},
};

pub(super) fn resolve<'a>(scene: Scene<'a>, passthrough: &passthrough::Owners<'a>, resolution: &mut Resolution<'a>) {
    let mut oldest_first: Vec<_> = scene.view.iter(&scene.inputs.ingresses).collect();
    oldest_first.sort_by_key(|item| (item.created, Reverse(item.uid())));

    let mut owners = Owners::default();
    for item in oldest_first {
        let Some(ingress) = &item.value().spec else { continue };
        let sites = sites::read(scene, item.id().namespace(), ingress);
        let mut verdict = IngressVerdict { is_served: false, problems: sites.problems };

        let is_for_unknown_hosts = ingress.rules().is_empty() && sites.default_backend.is_some();
        if is_for_unknown_hosts {
            match owners.claim(Claim::DefaultBackend, item.id()) {
                Ok(()) => {
                    resolution.table.fallback = sites.default_backend;
                    verdict.is_served = true;
                }
                Err(conflict) => verdict.problems.push(conflict),
            }
        }

        for (host, mut site) in sites.by_host {
            if let Err(conflict) = owners.claim(Claim::Host(host.clone()), item.id()) {
                verdict.problems.push(conflict);
                continue;
            }
            if let Err(conflict) = claim_tls(&host, &site, item.created, passthrough, resolution) {
                verdict.problems.push(conflict);
                site.certificate = None;
            }
            resolution.table.sites.insert(host, site);
            verdict.is_served = true;
        }
        resolution.ingresses.insert(item.id(), conclude(verdict));
    }
}

/// TLS that ends here and TLS that passes through share a port, so only the older keeps a name.
fn claim_tls<'a>(
    host: &Host,
    site: &Site,
    ingress_created: Timestamp,
    passthrough: &passthrough::Owners<'a>,
    resolution: &mut Resolution<'a>,
) -> Result<(), Problem> {
    let Some(rival) = passthrough.get(host) else { return Ok(()) };
    if site.certificate.is_none() {
        return Ok(());
    }
    if rival.created < ingress_created {
        return Err(Problem::new("HostConflict", format!("TLS for {host} belongs to an older TLSRoute")));
    }

    resolution.table.passthrough.remove(host);
    if let Some(verdict) = resolution.routes.get_mut(rival.route) {
        verdict.lost_hosts.push(host.clone());
    }
    Ok(())
}

fn conclude(mut verdict: IngressVerdict) -> IngressVerdict {
    if !verdict.is_served {
        verdict.problems.push(Problem::new("Rejected", "it has no host of its own, so none of it is served"));
    }
    verdict.problems.sort();
    verdict.problems.dedup();
    verdict
}

/// What only one Ingress can have.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Host(Host),
    /// Every host that no rule names.
    DefaultBackend,
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(host) => write!(f, "host {host}"),
            Self::DefaultBackend => f.write_str("the default backend"),
        }
    }
}

#[derive(Default)]
struct Owners<'a>(BTreeMap<Claim, &'a ObjectId>);

impl<'a> Owners<'a> {
    /// The first to ask gets it.
    fn claim(&mut self, claim: Claim, ingress: &'a ObjectId) -> Result<(), Problem> {
        if let Some(owner) = self.0.get(&claim) {
            return Err(Problem::new("HostConflict", format!("{claim} belongs to the older Ingress {owner}")));
        }
        self.0.insert(claim, ingress);
        Ok(())
    }
}
