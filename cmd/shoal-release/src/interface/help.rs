//! Commands, with their arguments, flags, choices and environment variables, as the binary's help lists them.

use std::{collections::BTreeSet, path::Path, process::Command};

use anyhow::Result;
use shoal_lab::process::run;

use super::list::List;

pub fn commands(shoal: &Path) -> Result<List> {
    let mut names = BTreeSet::new();
    let mut unread = vec![Vec::new()];
    while let Some(words) = unread.pop() {
        let help = Help::parse(&run(Command::new(shoal).env_clear().args(&words).arg("-h"))?);
        let command = ["shoal".to_owned()].iter().chain(&words).cloned().collect::<Vec<_>>().join(" ");
        names.extend(help.offers.iter().map(|offer| format!("{command} {offer}")));
        names.insert(command);
        for subcommand in help.subcommands.into_iter().filter(|name| name != "help") {
            unread.push([words.as_slice(), &[subcommand]].concat());
        }
    }
    Ok(List { topic: "commands", names })
}

#[derive(Debug, Default)]
struct Help {
    subcommands: Vec<String>,
    /// Such as `--output`, `-o`, `--output=json`, `$NAMESPACE` and `argument-1`.
    offers: Vec<String>,
}

impl Help {
    fn parse(text: &str) -> Self {
        let mut help = Self::default();
        let mut heading = "";
        let mut arguments = 0;
        // An entry's description may be on the next line.
        let mut entry = String::new();

        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            let first_word = line.split_whitespace().next().unwrap_or_default();
            if !line.starts_with(' ') {
                heading = line;
            } else if heading == "Commands:" {
                help.subcommands.push(first_word.into());
            } else if line.starts_with("  <") || line.starts_with("  [") {
                arguments += 1;
                entry = format!("argument-{arguments}");
                help.offers.push(entry.clone());
            } else if first_word.starts_with('-') {
                let spellings = line.split_whitespace().take_while(|word| word.starts_with('-'));
                help.offers.extend(spellings.map(|word| word.trim_end_matches([',', '.']).to_owned()));
                entry = help.offers.last().cloned().unwrap_or_default();
            }

            for variable in noted(line, "[env: ") {
                help.offers.push(format!("${}", variable.trim_end_matches('=')));
            }
            for choice in noted(line, "[possible values: ") {
                help.offers.push(format!("{entry}={choice}"));
            }
        }
        help
    }
}

/// The parts of a note such as `[possible values: text, json]`.
fn noted<'a>(line: &'a str, opening: &str) -> Vec<&'a str> {
    let note = line.split_once(opening).and_then(|(_, rest)| rest.split_once(']'));
    note.map(|(inside, _)| inside.split(", ").collect()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_layouts_of_help_are_read() {
        let help = Help::parse(
            "\
Show things
Usage: shoal status [OPTIONS] [NAME]

Commands:
  deep  Goes deeper

Arguments:
  [NAME]  Which one, as with --all

Options:
  -o, --output <FORMAT>  How [default: text] [possible values: text, json]
      --namespace <NAME>
          Where [env: NAMESPACE=]
",
        );
        assert_eq!(help.subcommands, ["deep"]);
        let offers = ["argument-1", "-o", "--output", "--output=text", "--output=json", "--namespace", "$NAMESPACE"];
        assert_eq!(help.offers, offers);
    }
}
