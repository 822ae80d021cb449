//! A listing of an API, and the rule for what breaks one.

use std::{collections::BTreeSet, fmt, str::FromStr};

use anyhow::{Context, Error, Result};

/// The claim that an implementation of a trait must have this member. It is the one claim whose arrival is a break.
pub const REQUIRED: &str = "required";

/// Something that a program may rely on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fact {
    /// A public path.
    pub subject: String,
    pub claim: String,
}

#[derive(Debug, Default)]
pub struct Listing {
    pub facts: BTreeSet<Fact>,
}

impl Listing {
    pub fn has_subject(&self, subject: &str) -> bool {
        self.facts.iter().any(|fact| fact.subject == subject)
    }
}

impl Fact {
    fn first_word(&self) -> Option<&str> {
        self.claim.split(|c: char| !c.is_alphabetic()).next()
    }

    /// Whether it is what `lost` seems to have become.
    fn replaces(&self, lost: &Self) -> bool {
        self.subject == lost.subject && self.first_word() == lost.first_word()
    }

    fn burdens_implementors_of(&self, pinned: &Listing) -> bool {
        self.claim == REQUIRED && self.subject.rsplit_once("::").is_some_and(|(owner, _)| pinned.has_subject(owner))
    }
}

/// One text for each way in which a program written against `pinned` could fail to compile against `today`.
pub fn breaks(pinned: &Listing, today: &Listing) -> Vec<String> {
    let added: Vec<_> = today.facts.difference(&pinned.facts).collect();
    let mut breaks = Vec::new();
    for lost in pinned.facts.difference(&today.facts).filter(|fact| fact.claim != REQUIRED) {
        breaks.push(match added.iter().find(|fact| fact.replaces(lost)) {
            Some(successor) => format!("lost {lost}\n  now {successor}"),
            None => format!("lost {lost}"),
        });
    }
    for fact in added.iter().filter(|fact| fact.burdens_implementors_of(pinned)) {
        breaks.push(format!("{} is newly required; give it a default", fact.subject));
    }
    breaks
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.subject, self.claim)
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.facts.iter().try_for_each(|fact| writeln!(f, "{fact}"))
    }
}

impl FromStr for Listing {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let fact = |line: &str| {
            let (subject, claim) = line.split_once(": ").with_context(|| format!("{line:?} is not `PATH: CLAIM`"))?;
            Ok(Fact { subject: subject.into(), claim: claim.into() })
        };
        Ok(Self { facts: text.lines().map(fact).collect::<Result<_>>()? })
    }
}
