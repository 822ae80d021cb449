//! The other ways in which shoal is called: as a package pod's agent, and as a kubectl plugin.

use std::{ffi::OsString, path::Path};

/// Where clap wants the command. The program's name comes before it.
const COMMAND: usize = 1;
/// As with kubectl, these may come before the command.
const CLUSTER_FLAGS: [&str; 4] = ["-n", "--namespace", "--kubeconfig", "--context"];

/// What help and errors call the program.
pub fn program_name(words: &[OsString]) -> &'static str {
    let is_plugin = words.first().is_some_and(|program| Path::new(program).ends_with("kubectl-shoal"));
    if is_plugin { "kubectl shoal" } else { "shoal" }
}

/// The command line as clap can take it.
pub fn normalize(mut words: Vec<OsString>) -> Vec<OsString> {
    // A package pod gives its agent image only arguments, so the image's entry point must take them.
    if word(&words, COMMAND).is_some_and(shoal_agent::is_mode) {
        words.insert(COMMAND, "agent".into());
    }

    let position = position_of_command(&words);
    if position < words.len() {
        let command = words.remove(position);
        words.insert(COMMAND, command);
    }
    words
}

fn position_of_command(words: &[OsString]) -> usize {
    let mut position = COMMAND;
    while let Some(word) = word(words, position) {
        if CLUSTER_FLAGS.contains(&word) {
            // Its value is the next word.
            position += 2;
        } else if CLUSTER_FLAGS.iter().any(|flag| word.starts_with(flag)) {
            position += 1;
        } else {
            break;
        }
    }
    position
}

fn word(words: &[OsString], position: usize) -> Option<&str> {
    words.get(position)?.to_str()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_comes_first() {
        for (given, expected) in [
            ("shoal", "shoal"),
            ("shoal run -n a", "shoal run -n a"),
            ("shoal apply-check /root /pkg", "shoal agent apply-check /root /pkg"),
            ("shoal -n apply --context=b status x", "shoal status -n apply --context=b x"),
            ("shoal -n", "shoal -n"),
        ] {
            let words = normalize(given.split(' ').map(Into::into).collect());
            assert_eq!(words.join(" ".as_ref()), expected);
        }
    }
}
