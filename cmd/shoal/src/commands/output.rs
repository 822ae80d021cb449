//! Printing: text for people, or JSON or YAML for programs.

use std::io::Write;

use anyhow::Result;
use serde::Serialize;

use super::text::Text;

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

    pub fn print<T: Serialize + ?Sized>(self, value: &T, describe: impl FnOnce(&T, &mut Text)) -> Result<()> {
        let printed = match self.output {
            Some(Format::Json) => serde_json::to_string_pretty(value)? + "\n",
            Some(Format::Yaml) => format!("---\n{}", serde_saphyr::to_string(&value)?),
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
