//! A duration, as scenarios and flags write it.

use std::{fmt, str::FromStr, time::Duration};

use anyhow::{Context, Error, Result};
use k8s_openapi::jiff::SignedDuration;
use serde::Deserialize;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Time(pub Duration);

impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let duration = text.parse::<SignedDuration>().ok().and_then(|signed| signed.try_into().ok());
        duration.map(Self).with_context(|| format!("{text:?} is not a duration like 500ms, 10s or 30m"))
    }
}

impl TryFrom<String> for Time {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1?}", self.0)
    }
}
