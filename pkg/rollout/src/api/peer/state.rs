//! A node's progress, in the peer's format: the `nodeState_` annotation and the node's status.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::api::encode::is_default;

/// Declares an enum that is stored as text, with one list of its spellings.
macro_rules! spelled {
    ($(#[$meta:meta])* $visibility:vis enum $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        $visibility enum $name { $($(#[$doc])* #[serde(rename = $text)] $variant,)* }

        impl $name {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];

            pub(crate) fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

spelled! {
    pub(crate) enum Stage {
        Apply = "apply",
        Upgrade = "upgrade",
        Config = "config",
        Interrupt = "interrupt",
        PostInterrupt = "post-interrupt",
        Uninstall = "uninstall",
        UninstallInterrupt = "uninstall-interrupt",
    }
}

impl Stage {
    pub fn is_interrupt(self) -> bool {
        matches!(self, Self::Interrupt | Self::UninstallInterrupt)
    }

    pub fn is_uninstall(self) -> bool {
        matches!(self, Self::Uninstall | Self::UninstallInterrupt)
    }

    /// The stages that depend on the package's ConfigMap having been applied.
    pub fn is_configuring(self) -> bool {
        matches!(self, Self::Config | Self::Interrupt | Self::PostInterrupt)
    }
}

spelled! {
    pub(crate) enum State {
        InProgress = "in_progress",
        Complete = "complete",
        Erroring = "erroring",
        Skipped = "skipped",
        Unknown = "unknown",
    }
}

spelled! {
    /// The status of a node or of a rollout, in the order of the `Ready` message.
    #[derive(Default)]
    pub(crate) enum Status {
        Complete = "complete",
        InProgress = "in_progress",
        Blocked = "blocked",
        Erroring = "erroring",
        Waiting = "waiting",
        Paused = "paused",
        Disabled = "disabled",
        #[default]
        Unknown = "unknown",
    }
}

impl Status {
    pub fn parse(text: &str) -> Self {
        Self::ALL.iter().copied().find(|status| status.as_str() == text).unwrap_or_default()
    }
}

/// Where one package stands on one node. The order of the fields is the peer's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    pub name: String,
    pub version: String,
    #[serde(default)]
    pub image: String,
    #[serde(default, rename = "containerSHA", skip_serializing_if = "is_default")]
    pub container_sha: String,
    pub stage: Stage,
    pub state: State,
    #[serde(default, skip_serializing_if = "is_default")]
    pub restarts: u32,
    /// The package's own interrupt is still owed for this install.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interrupt_pending: bool,
}

/// By `<package>|<version>`.
pub(crate) type Entries = BTreeMap<String, Entry>;

pub(crate) fn entry_key(package: &str, version: &str) -> String {
    [package, "|", version].concat()
}

/// Why a `nodeState_` annotation must be left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Malformed,
    /// It belongs to the peer's package-artifacts feature.
    Preflight,
}

pub(crate) fn parse_entries(text: &str) -> Result<Entries, Unreadable> {
    if has_preflight_entry(text) {
        return Err(Unreadable::Preflight);
    }
    // Go writes a map that was never made as `null`.
    let entries: Option<Entries> = serde_json::from_str(text).map_err(|_| Unreadable::Malformed)?;
    let entries = entries.unwrap_or_default();
    let keys_agree = entries.iter().all(|(key, entry)| key.split_once('|') == Some((&entry.name, &entry.version)));
    if keys_agree { Ok(entries) } else { Err(Unreadable::Malformed) }
}

fn has_preflight_entry(text: &str) -> bool {
    // Spares nearly every node a second parse.
    if !text.contains("preflight") {
        return false;
    }
    let Ok(entries) = serde_json::from_str::<BTreeMap<String, serde_json::Value>>(text) else { return false };
    entries.values().any(|entry| entry["stage"] == "preflight" || entry.get("preflight").is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_written_byte_for_byte_as_the_peer_does() {
        let text = r#"{"tuning|1.2.0":{"name":"tuning","version":"1.2.0","image":"ghcr.io/acme/tuning","containerSHA":"sha256:ab12","stage":"config","state":"erroring","restarts":3}}"#;
        assert_eq!(serde_json::to_string(&parse_entries(text).unwrap()).unwrap(), text);
        assert_eq!(parse_entries(&text.replace("config", "preflight")), Err(Unreadable::Preflight));
        for bad in ["", "{", "[]", &text.replace("erroring", "sulking"), &text.replace("tuning|", "other|")] {
            assert_eq!(parse_entries(bad), Err(Unreadable::Malformed), "{bad}");
        }
    }
}
