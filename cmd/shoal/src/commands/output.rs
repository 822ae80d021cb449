//! Printing: text for people, or JSON or YAML for programs.

use std::{fmt::Display, io::Write};

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use shoal_rollout::inspect::{Group, Notice};

pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const ODD: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
/// The most lines that a list gets in text. JSON has them all.
const MOST_LINES: usize = 12;

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Format {
    Json,
    Yaml,
}

#[derive(clap::Args, Clone, Copy, Debug)]
#[command(next_help_heading = None)]
pub struct Output {
    /// Print for programs, and in full
    #[arg(long, short, value_name = "FORMAT")]
    output: Option<Format>,
}

impl Output {
    pub fn is_text(self) -> bool {
        self.output.is_none()
    }

    pub fn print<T: Serialize>(self, value: &T, describe: impl FnOnce(&T, &mut Text)) -> Result<()> {
        let printed = match self.output {
            Some(Format::Json) => serde_json::to_string_pretty(value)? + "\n",
            Some(Format::Yaml) => format!("---\n{}", serde_saphyr::to_string(value)?),
            None => {
                let mut text = Text::default();
                describe(value, &mut text);
                text.aligned()?
            }
        };
        // It drops the colours unless this is a terminal.
        Ok(anstream::stdout().write_all(printed.as_bytes())?)
    }
}

/// Lines of cells. The cells of neighbouring lines are aligned.
#[derive(Default)]
pub struct Text(String);

pub struct Cell(Style, String);

impl<T: Display> From<T> for Cell {
    fn from(text: T) -> Self {
        styled(Style::new(), text)
    }
}

pub fn styled(style: Style, text: impl Display) -> Cell {
    // Much of this comes from the cluster, and must not be able to drive the terminal.
    Cell(style, text.to_string().replace(char::is_control, " "))
}

impl Text {
    pub fn line<const N: usize>(&mut self, cells: [Cell; N]) {
        let cells = cells.map(|Cell(style, text)| format!("{style}{text}{style:#}"));
        self.0 += &(cells.join("\t") + "\n");
    }

    /// The first items, and a line that counts the rest.
    pub fn list<T>(&mut self, items: &[T], mut line: impl FnMut(&mut Self, &T)) {
        items.iter().take(MOST_LINES).for_each(|item| line(self, item));
        if items.len() > MOST_LINES {
            self.line([format!("    and {} more", items.len() - MOST_LINES).into()]);
        }
    }

    pub fn groups(&mut self, groups: &[Group]) {
        self.list(groups, |text, group| {
            text.line([
                format!("  {:>6}  {}", group.count, group.reason).into(),
                some_of(&group.nodes, group.count as usize).into(),
            ]);
        });
    }

    pub fn notices(&mut self, notices: &[Notice]) {
        for Notice { kind, message, since, .. } in notices {
            let since = since.map(|since| format!(" for {}", age(since))).unwrap_or_default();
            self.line([styled(BAD, format!("  {kind}{since}: {message}"))]);
        }
    }

    fn aligned(self) -> Result<String> {
        let mut table = tabwriter::TabWriter::new(Vec::new()).ansi(true);
        table.write_all(self.0.as_bytes())?;
        let lines = String::from_utf8(table.into_inner()?)?;
        Ok(lines.lines().flat_map(|line| [line.trim_end(), "\n"]).collect())
    }
}

/// The first few of `count` names.
pub fn some_of(names: &[String], count: usize) -> String {
    let shown = &names[..names.len().min(3)];
    let more = if count > shown.len() { format!(" and {} more", count - shown.len()) } else { String::new() };
    shown.join(", ") + &more
}

pub fn counted(count: usize, noun: &str) -> String {
    let ending = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { ending })
}

pub fn age(since: Timestamp) -> String {
    match Timestamp::now().duration_since(since).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn status_style(status: &str) -> Style {
    match status {
        "complete" => GOOD,
        "erroring" | "blocked" => BAD,
        _ => ODD,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_the_cluster_cannot_drive_the_terminal_or_the_layout() {
        let mut text = Text::default();
        text.line(["a\x1b[2J\tb\n".into(), "c".into()]);
        assert_eq!(text.aligned().unwrap(), "a [2J b   c\n");
    }
}
