//! Label selectors.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::names::{is_label_key, is_label_value};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Selector {
    pub match_labels: BTreeMap<String, String>,
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(crate) enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// An empty selector matches everything.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|term| {
                let listed = labels.get(&term.key).map(|value| term.values.contains(value));
                match term.operator {
                    Operator::In => listed == Some(true),
                    Operator::NotIn => listed != Some(true),
                    Operator::Exists => listed.is_some(),
                    Operator::DoesNotExist => listed.is_none(),
                }
            })
    }

    pub fn problem(&self) -> Option<String> {
        let terms = &self.match_expressions;
        let mut keys = self.match_labels.keys().chain(terms.iter().map(|term| &term.key));
        let mut values = self.match_labels.values().chain(terms.iter().flat_map(|term| &term.values));
        let takes_values = |term: &Requirement| matches!(term.operator, Operator::In | Operator::NotIn);
        if let Some(key) = keys.find(|key| !is_label_key(key)) {
            Some(format!("{key:?} is not a label key"))
        } else if let Some(value) = values.find(|value| !value.is_empty() && !is_label_value(value)) {
            Some(format!("{value:?} is not a label value"))
        } else {
            let term = terms.iter().find(|term| takes_values(term) == term.values.is_empty())?;
            Some(format!("{}: In and NotIn need values, and Exists and DoesNotExist take none", term.key))
        }
    }
}
