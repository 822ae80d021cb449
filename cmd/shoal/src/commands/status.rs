//! `shoal status` and `shoal wait`.

use std::{
    io::{IsTerminal, Write},
    process::ExitCode,
    time::Duration,
};

use anyhow::Result;
use shoal_rollout::inspect::{self, Error, Progress, Target};

use super::{
    Installation,
    output::{BAD, BOLD, GOOD, Output, Text, status_style, styled},
};

const POLL: Duration = Duration::from_secs(1);
const BAR: u64 = 24;
const STOPPED: u8 = 3;
const TIMED_OUT: u8 = 4;

#[derive(clap::Args, Debug)]
pub struct Status {
    /// NAME, nodewright/NAME or skyhook/NAME [default: all]
    name: Option<Target>,
    /// Keep printing as it changes
    #[arg(long, short)]
    watch: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    installation: Installation,
}

pub async fn status(args: Status) -> Result<()> {
    let (client, namespace) = args.installation.connect().await?;
    let read = async || inspect::progress(&client, &namespace, args.name.as_ref()).await;
    let redraws = args.watch && args.output.is_text() && std::io::stdout().is_terminal();
    let mut all = read().await?;
    loop {
        if redraws {
            std::io::stdout().write_all(b"\x1b[H\x1b[2J")?;
        }
        args.output.print(&all, |all, text| describe_all(all, text))?;
        if !args.watch {
            return Ok(());
        }
        loop {
            tokio::time::sleep(POLL).await;
            let Some(now) = bear(read().await)?.filter(|now| redraws || *now != all) else { continue };
            all = now;
            break;
        }
        if !redraws && args.output.is_text() {
            writeln!(std::io::stdout())?;
        }
    }
}

/// A long wait outlasts an API server that restarts.
fn bear<T>(result: Result<T, Error>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_passing() => {
            eprintln!("warning: {error}");
            Ok(None)
        }
        result => Ok(Some(result?)),
    }
}

fn bar(complete: u32, nodes: u32) -> String {
    let filled = (u64::from(complete) * BAR).checked_div(nodes.into()).unwrap_or(0).min(BAR) as usize;
    format!("{}{}", "█".repeat(filled), "░".repeat(BAR as usize - filled))
}

fn describe_all(all: &[Progress], text: &mut Text) {
    if all.is_empty() {
        text.line(["There is no NodeWright or Skyhook.".into()]);
    }
    for (index, one) in all.iter().enumerate() {
        if index > 0 {
            text.line([]);
        }
        describe(one, text);
    }
}

fn describe(one: &Progress, text: &mut Text) {
    let counts = [(one.at_work, "at work"), (one.erroring, "failing")].into_iter().filter(|(count, _)| *count > 0);
    let counts: String = counts.map(|(count, what)| format!(", {count} {what}")).collect();
    text.line([
        styled(BOLD, format!("{} {}", one.kind, one.name)),
        styled(GOOD, bar(one.complete, one.nodes)),
        format!("{}/{}", one.complete, one.nodes).into(),
        styled(status_style(&one.status), format!("{}{counts}", one.status)),
    ]);
    text.list(if one.finished { &[] } else { &one.compartments }, |text, part| {
        let batch = part.batch.map(|batch| format!(", batch {batch}")).unwrap_or_default();
        let state = format!("budget {}{batch}", part.budget);
        text.line([
            format!("  {}", part.name.trim_matches('_')).into(),
            styled(GOOD, bar(part.complete, part.nodes)),
            format!("{}/{}", part.complete, part.nodes).into(),
            if part.halted { styled(BAD, state + ", halted") } else { state.into() },
        ]);
    });
    if !one.unfinished.is_empty() {
        text.line(["  Unfinished:".into()]);
        text.groups(&one.unfinished);
    }
    text.notices(&one.notices);
}

#[derive(clap::Args, Debug)]
#[command(
    after_help = "Exits with 0 once it is complete, 3 if it has halted or its spec is refused, and 4 on a timeout."
)]
pub struct Wait {
    /// NAME, nodewright/NAME or skyhook/NAME
    name: Target,
    /// Give up after this long [default: never]
    #[arg(long, value_name = "DURATION", value_parser = shoal_rollout::parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    installation: Installation,
}

pub async fn wait(args: Wait) -> Result<ExitCode> {
    let mut last = Vec::new();
    let ended = async {
        let (client, namespace) = args.installation.connect().await?;
        let read = async || inspect::progress(&client, &namespace, Some(&args.name)).await;
        last = read().await?;
        while !last.iter().any(|one| one.finished || one.stopped.is_some()) {
            tokio::time::sleep(POLL).await;
            bear(read().await)?.into_iter().for_each(|now| last = now);
        }
        anyhow::Ok(())
    };
    // As with kubectl, a timeout of 0 looks once.
    let limit = args.timeout.map_or(Duration::MAX, |limit| if limit.is_zero() { POLL } else { limit });
    let failure = match tokio::time::timeout(limit, ended).await {
        Ok(ended) => ended.map(|()| last.iter().find_map(|one| Some((STOPPED, one.stopped.clone()?))))?,
        Err(_) => Some((TIMED_OUT, format!("it is not complete after {limit:?}"))),
    };
    // The exit code matters more than a reader that has gone.
    let _ = args.output.print(&last, |last, text| last.iter().for_each(|one| describe(one, text)));
    failure.iter().for_each(|(_, why)| eprintln!("error: {why}"));
    Ok(failure.map_or(0, |(code, _)| code).into())
}
