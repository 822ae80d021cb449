//! `shoal status` and `shoal wait`.

use std::{
    io::{IsTerminal, Write},
    process::ExitCode,
    time::{Duration, Instant},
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
        Err(error @ Error::Api { .. }) => {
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
    let (start, (client, namespace)) = (Instant::now(), args.installation.connect().await?);
    let read = async || inspect::progress(&client, &namespace, Some(&args.name)).await;
    let mut last = read().await?;
    let (code, why) = loop {
        let left = args.timeout.map(|timeout| timeout.saturating_sub(start.elapsed()));
        if last.iter().any(|one| one.finished) {
            break (0, None);
        } else if let Some(why) = last.iter().find_map(|one| one.stopped.clone()) {
            break (STOPPED, Some(why));
        } else if left == Some(Duration::ZERO) {
            break (TIMED_OUT, Some(format!("it is not complete after {:?}", args.timeout.unwrap_or_default())));
        }
        tokio::time::sleep(left.unwrap_or(POLL).min(POLL)).await;
        last = bear(read().await)?.unwrap_or(last);
    };
    args.output.print(&last, |last, text| describe_all(last, text))?;
    why.iter().for_each(|why| eprintln!("error: {why}"));
    Ok(code.into())
}
