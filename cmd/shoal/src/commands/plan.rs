//! `shoal plan`.

use std::path::PathBuf;

use anyhow::Result;
use shoal_rollout::inspect::{self, Preview};

use super::{
    Assumed, Installation, files,
    output::{BAD, BOLD, ODD, Output, Text, counted, some_of, styled},
};

#[derive(clap::Args, Debug)]
#[command(
    after_help = "A file is YAML or JSON of at most 8 MiB, nested at most 64 deep. Nothing is written to the cluster."
)]
pub struct Plan {
    /// A file, a directory, or - for standard input
    #[arg(long, short, required = true, value_name = "FILE")]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    installation: Installation,
    #[command(flatten)]
    assumed: Assumed,
}

pub async fn plan(args: Plan) -> Result<()> {
    let manifests = files::read(&args.filename)?;
    let (client, namespace) = args.installation.connect().await?;
    let settings = args.assumed.settings(&client, &namespace).await?;
    args.output.print(&inspect::preview(&client, &settings, &manifests).await?, |previews, text| {
        for preview in previews {
            describe(preview, text);
            text.line([]);
        }
        let basis = if previews.is_empty() {
            "No rollout uses these objects"
        } else {
            "This assumes that every stage succeeds"
        };
        text.line([format!("Nothing was written. {basis}.").into()]);
    })
}

fn describe(one: &Preview, text: &mut Text) {
    let working: usize = one.routes.iter().map(|route| route.nodes.len()).sum();
    let pods: usize = one.routes.iter().map(|route| route.nodes.len() * route.stages.len()).sum();
    text.line([styled(BOLD, format!("{} {} ({})", one.kind, one.name, if one.new { "new" } else { "exists" }))]);
    text.line(["  Nodes".into(), format!("{} selected, {working} with work to do", one.nodes).into()]);
    text.line([
        "  Work".into(),
        [(pods, "stage pod"), (one.reboots, "reboot")].map(|(n, what)| counted(n, what)).join(", ").into(),
    ]);
    if !one.evictions.is_empty() {
        let count = one.evictions.len();
        text.line([
            "  Evictions".into(),
            format!("{}: {}", counted(count, "pod"), some_of(&one.evictions, count)).into(),
        ]);
    }
    batches(one, text);
    text.list(&one.routes, |text, route| {
        text.line([format!(
            "  Stages on {}: {}",
            counted(route.nodes.len(), "node"),
            some_of(&route.nodes, route.nodes.len())
        )
        .into()]);
        route.stages.iter().for_each(|stage| text.line([format!("    {stage}").into()]));
    });
    if !one.blocked.is_empty() {
        text.line([styled(
            BAD,
            format!("  {} would not finish:", counted(one.nodes.saturating_sub(one.complete) as usize, "node")),
        )]);
        text.groups(&one.blocked);
    }
    text.notices(&one.blockers);
    one.warnings.iter().for_each(|warning| text.line([styled(ODD, format!("  Warning: {warning}"))]));
}

/// One line a compartment: its batches' sizes, with runs of one size folded, and its first nodes.
fn batches(one: &Preview, text: &mut Text) {
    let mut compartments: Vec<_> = one.batches.iter().map(|batch| batch.compartment.as_str()).collect();
    compartments.sort_unstable();
    compartments.dedup();
    text.list(&compartments, |text, compartment| {
        let own: Vec<_> = one.batches.iter().filter(|batch| batch.compartment == *compartment).collect();
        let runs =
            own.chunk_by(|a, b| a.nodes.len() == b.nodes.len()).map(|run| match (run.len(), run[0].nodes.len()) {
                (1, size) => size.to_string(),
                (batches, size) => format!("{batches} × {size}"),
            });
        let runs: Vec<_> = runs.collect();
        let sizes = if runs.len() > 10 { format!("{}, …", runs[..10].join(", ")) } else { runs.join(", ") };
        let name = if compartments.len() > 1 { format!("{}: ", compartment.trim_matches('_')) } else { String::new() };
        let first = some_of(&own[0].nodes, own[0].nodes.len());
        text.line(["  Batches".into(), format!("{name}{sizes}, starting with {first}").into()]);
    });
}
