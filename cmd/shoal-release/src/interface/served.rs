//! What running replicas serve over HTTP.

use std::collections::BTreeSet;

use anyhow::Result;
use shoal_lab::replica::Replica;

use super::list::List;

/// A server cannot be asked for its routes, so these are tried.
const ROUTES: [&str; 3] = ["/healthz", "/metrics", "/readyz"];

pub async fn routes(replica: &Replica) -> List {
    let mut names = BTreeSet::new();
    for route in ROUTES {
        if replica.get(route).await.is_ok() {
            names.insert(route.into());
        }
    }
    List { topic: "routes", names }
}

/// Over all replicas, because a rollout's gauges are on its coordinator alone.
pub async fn metrics(replicas: &[Replica]) -> Result<List> {
    let mut names = BTreeSet::new();
    for replica in replicas {
        names.extend(replica.get("/metrics").await?.lines().flat_map(names_in));
    }
    Ok(List { topic: "metrics", names })
}

/// A metric's type, or a sample's name and each of its labels.
fn names_in(line: &str) -> Vec<String> {
    if let Some(comment) = line.strip_prefix('#') {
        return comment.strip_prefix(" TYPE ").map(String::from).into_iter().collect();
    }
    let Some((name, rest)) = line.split_once(['{', ' ']) else { return Vec::new() };
    // Every other piece between quotes is a label's value.
    let labels = rest.split('"').step_by(2).filter_map(|piece| piece.trim_start_matches(',').strip_suffix('='));
    labels.map(|label| format!("{name}{{{label}}}")).chain([name.to_owned()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_types_and_labels_count_but_values_and_help_do_not() {
        let scrape = "# HELP up Whether it is\n# TYPE up gauge\nup{shard=\"1\",kind=\"a=\"} 1\npeer 0\n";
        let names: Vec<_> = scrape.lines().flat_map(names_in).collect();
        assert_eq!(names, ["up gauge", "up{shard}", "up{kind}", "up", "peer"]);
    }
}
