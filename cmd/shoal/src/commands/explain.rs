//! `shoal explain`.

use anyhow::Result;
use shoal_rollout::inspect::{self, Explanation, Standing};

use super::{
    Assumed, Installation,
    output::{BAD, BOLD, Output, Text, age, some_of, status_style, styled},
};

#[derive(clap::Args, Debug)]
pub struct Explain {
    /// The node's name
    node: String,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    installation: Installation,
    #[command(flatten)]
    assumed: Assumed,
}

pub async fn explain(args: Explain) -> Result<()> {
    let (client, namespace) = args.installation.connect().await?;
    let settings = args.assumed.settings(&client, &namespace).await?;
    let node = args.node.trim_start_matches("node/").trim_start_matches("nodes/");
    args.output.print(&inspect::explain(&client, &settings, node).await?, describe)
}

fn describe(node: &Explanation, text: &mut Text) {
    let holders: Vec<_> = node.rollouts.iter().filter(|one| one.cordoned).map(|one| one.name.as_str()).collect();
    let state = match (node.cordoned, holders.is_empty()) {
        (false, _) => "schedulable".into(),
        (true, true) => "cordoned, but not by shoal".into(),
        (true, false) => format!("cordoned by {}", holders.join(", ")),
    };
    text.line([styled(BOLD, format!("Node {} is {state}", node.node))]);
    if node.rollouts.is_empty() {
        text.line(["No rollout selects it.".into()]);
    }
    node.rollouts.iter().for_each(|one| standing(one, text));
}

fn standing(one: &Standing, text: &mut Text) {
    text.line([]);
    text.line([styled(status_style(&one.status).bold(), format!("{} {}: {}", one.kind, one.name, one.status))]);
    let since = one.since.map(|since| format!("{} ({} ago)", since.strftime("%FT%TZ"), age(since)));
    let holders = (!one.held_by.is_empty()).then(|| some_of(&one.held_by, one.held_by.len()));
    for (label, value) in [("  Now", one.waits_for.clone()), ("  Since", since), ("  Held by", holders)] {
        value.into_iter().for_each(|value| text.line([label.into(), value.into()]));
    }
    for (package, stage) in &one.packages {
        text.line(["  Package".into(), format!("{package}, {stage}").into()]);
    }
    for failure in &one.failures {
        let container =
            if failure.container.is_empty() { "its pod".into() } else { format!("container {}", failure.container) };
        let code = failure.exit_code.map(|code| format!(", exit code {code}")).unwrap_or_default();
        text.line([
            "  Failure".into(),
            styled(BAD, format!("{}: {container}{code}, {}", failure.package, failure.reason)),
        ]);
        failure.output.lines().for_each(|line| text.line(["".into(), format!("> {line}").into()]));
    }
    one.trace_id.iter().for_each(|id| text.line(["  Trace".into(), id.into()]));
}
