//! Text for a terminal: lines of cells, with colours.

use std::{fmt::Display, io::Write};

use anstyle::{AnsiColor, Style};
use anyhow::Result;

pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const ODD: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
/// The most lines that a list gets in text. JSON has them all.
const MOST_LINES: usize = 12;

pub struct Cell {
    style: Style,
    text: String,
}

impl<T: Display> From<T> for Cell {
    fn from(text: T) -> Self {
        styled(Style::new(), text)
    }
}

pub fn styled(style: Style, text: impl Display) -> Cell {
    // Much of this comes from the cluster, and must not be able to drive the terminal.
    Cell { style, text: text.to_string().replace(char::is_control, " ") }
}

/// The cells of neighbouring rows are aligned.
#[derive(Default)]
pub struct Text {
    tab_separated: String,
}

impl Text {
    pub fn row<const N: usize>(&mut self, cells: [Cell; N]) {
        let cells = cells.map(|Cell { style, text }| format!("{style}{text}{style:#}"));
        self.tab_separated += &cells.join("\t");
        self.tab_separated.push('\n');
    }

    pub fn line(&mut self, line: impl Into<Cell>) {
        self.row([line.into()]);
    }

    pub fn blank_line(&mut self) {
        self.row([]);
    }

    /// An indented label, and its value.
    pub fn field(&mut self, label: &str, value: impl Into<Cell>) {
        self.row([format!("  {label}").into(), value.into()]);
    }

    /// The first items, and a line that counts the rest.
    pub fn list<T>(&mut self, items: &[T], mut describe: impl FnMut(&T, &mut Self)) {
        for item in items.iter().take(MOST_LINES) {
            describe(item, self);
        }
        if items.len() > MOST_LINES {
            self.line(format!("    and {} more", items.len() - MOST_LINES));
        }
    }

    /// All the items, with a blank line between each two.
    pub fn paragraphs<T>(&mut self, items: &[T], describe: impl Fn(&T, &mut Self)) {
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.blank_line();
            }
            describe(item, self);
        }
    }

    pub fn aligned(self) -> Result<String> {
        let mut table = tabwriter::TabWriter::new(Vec::new()).ansi(true);
        table.write_all(self.tab_separated.as_bytes())?;
        let padded = String::from_utf8(table.into_inner()?)?;
        Ok(padded.lines().flat_map(|line| [line.trim_end(), "\n"]).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_the_cluster_cannot_drive_the_terminal_or_the_layout() {
        let mut text = Text::default();
        text.row(["a\x1b[2J\tb\n".into(), "c".into()]);
        assert_eq!(text.aligned().unwrap(), "a [2J b   c\n");
    }
}
