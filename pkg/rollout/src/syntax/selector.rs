//! Label selectors. kube does the matching; this adds the checks that the API server makes of its own.

use std::collections::BTreeMap;

use kube::core::{Expression, SelectorExt};
use serde::Deserialize;

use super::names::{is_label_key, is_label_value};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Written")]
pub(crate) struct Selector {
    /// kube's form drops the order of values, and the values of `Exists`. Validation needs both.
    written: Written,
    matcher: kube::core::Selector,
}

/// The fields of a `LabelSelector`. That type takes any operator and a missing key, so with it an
/// error could not name the field at fault.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "struct Selector")]
struct Written {
    match_labels: BTreeMap<String, String>,
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl From<Written> for Selector {
    fn from(written: Written) -> Self {
        let mut matcher: kube::core::Selector = written.match_labels.clone().into_iter().collect();
        matcher.extend(written.match_expressions.iter().map(Requirement::to_expression));
        Self { written, matcher }
    }
}

impl Requirement {
    fn to_expression(&self) -> Expression {
        let key = self.key.clone();
        let values = self.values.iter().cloned().collect();
        match self.operator {
            Operator::In => Expression::In(key, values),
            Operator::NotIn => Expression::NotIn(key, values),
            Operator::Exists => Expression::Exists(key),
            Operator::DoesNotExist => Expression::DoesNotExist(key),
        }
    }

    fn values_suit_operator(&self) -> bool {
        match self.operator {
            Operator::In | Operator::NotIn => !self.values.is_empty(),
            Operator::Exists | Operator::DoesNotExist => self.values.is_empty(),
        }
    }
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.matcher.selects_all()
    }

    /// An empty selector matches everything.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.matcher.matches(labels)
    }

    /// The first rule of label selectors that it breaks.
    pub fn problem(&self) -> Option<String> {
        let Written { match_labels, match_expressions: requirements } = &self.written;

        let mut keys = match_labels.keys().chain(requirements.iter().map(|requirement| &requirement.key));
        if let Some(key) = keys.find(|key| !is_label_key(key)) {
            return Some(format!("{key:?} is not a label key"));
        }

        let mut values = match_labels.values().chain(requirements.iter().flat_map(|requirement| &requirement.values));
        if let Some(value) = values.find(|value| !value.is_empty() && !is_label_value(value)) {
            return Some(format!("{value:?} is not a label value"));
        }

        let unsuited = requirements.iter().find(|requirement| !requirement.values_suit_operator())?;
        Some(format!("{}: In and NotIn need values, and Exists and DoesNotExist take none", unsuited.key))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn on_pool(operator: &str, values: &[&str]) -> Selector {
        let requirement = json!({"key": "pool", "operator": operator, "values": values});
        serde_json::from_value(json!({"matchExpressions": [requirement]})).unwrap()
    }

    #[test]
    fn each_operator_matches_as_in_kubernetes() {
        let pool = |name: &str| BTreeMap::from([("pool".to_owned(), name.to_owned())]);
        let gpu_cpu_and_none = [pool("gpu"), pool("cpu"), BTreeMap::new()];
        for (selector, expected) in [
            (on_pool("In", &["gpu"]), [true, false, false]),
            (on_pool("NotIn", &["gpu"]), [false, true, true]),
            (on_pool("Exists", &[]), [true, true, false]),
            (on_pool("DoesNotExist", &[]), [false, false, true]),
            (Selector::default(), [true, true, true]),
        ] {
            assert_eq!(selector.problem(), None);
            assert_eq!(gpu_cpu_and_none.each_ref().map(|labels| selector.matches(labels)), expected, "{selector:?}");
        }
    }

    #[test]
    fn values_that_do_not_suit_their_operator_are_a_problem() {
        for selector in [on_pool("In", &[]), on_pool("NotIn", &[]), on_pool("Exists", &["gpu"])] {
            assert!(selector.problem().unwrap().starts_with("pool: In and NotIn need values"));
        }
    }

    /// A policy is refused if two of its compartments have equal selectors.
    #[test]
    fn selectors_are_equal_only_if_written_alike() {
        assert_eq!(on_pool("In", &["a", "b"]), on_pool("In", &["a", "b"]));
        assert_ne!(on_pool("In", &["a", "b"]), on_pool("In", &["b", "a"]));
    }
}
