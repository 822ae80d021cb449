//! What a proxy serves. Users' text gets in only through [`Host`] and [`Path`].

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    net::SocketAddr,
    sync::Arc,
};

/// NGINX before 1.23 keeps a location's length in one byte.
const LONGEST_PATH: usize = 250;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Table {
    pub sites: BTreeMap<Host, Site>,
    /// For hosts that no site has.
    pub fallback: Option<Endpoints>,
    /// Each share's weight and endpoints. A share with none is refused.
    pub passthrough: BTreeMap<Host, Vec<(u32, Endpoints)>>,
}

pub(crate) type Endpoints = BTreeSet<SocketAddr>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Site {
    pub certificate: Option<Certificate>,
    pub paths: Vec<(Path, Match, Endpoints)>,
    /// For paths that nothing matches.
    pub fallback: Option<Endpoints>,
}

/// In the order in which they win a tie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Match {
    Exact,
    Segments,
    Text,
}

/// A chain and its key.
#[derive(Clone, PartialEq)]
pub(crate) struct Certificate {
    /// The Secret that it is from.
    pub secret: String,
    pub digest: String,
    /// Empty outside a proxy, which alone needs the key.
    pub pem: Arc<[u8]>,
}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.secret)
    }
}

/// A DNS name in lower case, perhaps under a leading `*.`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Host(String);

impl Host {
    pub fn new(text: &str) -> Option<Self> {
        let is_label = |label: &str| {
            (1..64).contains(&label.len())
                && label.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
        };
        (text.len() <= 253 && text.strip_prefix("*.").unwrap_or(text).split('.').all(is_label))
            .then(|| Self(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What follows the star of a wildcard, from the dot on.
    pub fn suffix(&self) -> Option<&str> {
        self.0.strip_prefix('*')
    }

    /// As the Gateway API has it: a star stands for one label or more.
    pub fn covers(&self, other: &Self) -> bool {
        self == other || self.suffix().is_some_and(|suffix| other.0.ends_with(suffix))
    }
}

/// A path as NGINX compares it, which is decoded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Path(String);

impl Path {
    pub fn new(text: &str) -> Result<Self, &'static str> {
        let path =
            percent_encoding::percent_decode_str(text).decode_utf8().map_err(|_| "it is not UTF-8 once decoded")?;
        if !path.starts_with('/') {
            Err("it must begin with a slash")
        } else if path.contains("//") || path.split('/').any(|segment| matches!(segment, "." | "..")) {
            Err("no request can match an empty, . or .. segment")
        } else if path.contains(char::is_control) {
            Err("it has a control character")
        } else if path.len() > LONGEST_PATH {
            Err("it is longer than 250 bytes")
        } else {
            Ok(Self(path.into()))
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
