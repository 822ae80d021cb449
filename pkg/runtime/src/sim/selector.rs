//! Whether an object is among those that a query selects.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::{Expression, SelectorExt};
use serde_json::Value;

use crate::request::query::Query;

/// A query's namespace and selectors, parsed.
pub(super) struct Selection {
    namespace: Option<String>,
    labels: Vec<Expression>,
    fields: Vec<Expression>,
}

impl Selection {
    pub fn of(query: &Query) -> Self {
        let parse_all =
            |selectors: &[String]| selectors.iter().flat_map(|selector| terms(selector)).map(parse).collect();
        Self { namespace: query.namespace.clone(), labels: parse_all(&query.labels), fields: parse_all(&query.fields) }
    }

    /// The value that a field must have, if there is just one.
    pub fn required_field(&self, path: &str) -> Option<&str> {
        self.fields.iter().find_map(|term| match term {
            Expression::Equal(key, value) if key == path => Some(value.as_str()),
            _ => None,
        })
    }

    pub fn matches(&self, object: &Value) -> bool {
        let label = |key: &str| object["metadata"]["labels"][key].as_str();
        // To the API server, a field that is not set is empty.
        let field =
            |path: &str| Some(path.split('.').fold(object, |value, step| &value[step]).as_str().unwrap_or_default());
        self.namespace.as_ref().is_none_or(|namespace| object["metadata"]["namespace"] == **namespace)
            && self.labels.iter().all(|term| holds(term, label))
            && self.fields.iter().all(|term| holds(term, field))
    }
}

fn holds<'a>(term: &Expression, lookup: impl Fn(&str) -> Option<&'a str>) -> bool {
    let (Expression::In(key, _)
    | Expression::NotIn(key, _)
    | Expression::Equal(key, _)
    | Expression::NotEqual(key, _)
    | Expression::Exists(key)
    | Expression::DoesNotExist(key)) = term;
    let found: BTreeMap<_, _> = lookup(key).map(|value| (key.clone(), value.to_owned())).into_iter().collect();
    term.matches(&found)
}

/// Splits a selector at the commas that are outside parentheses.
fn terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut in_set = false;
    let ends_term = move |character| {
        match character {
            '(' => in_set = true,
            ')' => in_set = false,
            _ => {}
        }
        character == ',' && !in_set
    };
    selector.split(ends_term).map(str::trim).filter(|term| !term.is_empty())
}

/// kube prints and evaluates selectors, but has no parser for them.
fn parse(term: &str) -> Expression {
    let word = |text: &str| text.trim().to_owned();
    let set = |text: &str| text.trim().trim_matches(['(', ')']).split(',').map(word).collect::<BTreeSet<_>>();
    if let Some((key, values)) = term.split_once(" notin ") {
        Expression::NotIn(word(key), set(values))
    } else if let Some((key, values)) = term.split_once(" in ") {
        Expression::In(word(key), set(values))
    } else if let Some((key, value)) = term.split_once("!=") {
        Expression::NotEqual(word(key), word(value))
    } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
        Expression::Equal(word(key), word(value))
    } else if let Some(key) = term.strip_prefix('!') {
        Expression::DoesNotExist(word(key))
    } else {
        Expression::Exists(word(term))
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use kube::api::ApiResource;
    use serde_json::json;

    use super::*;

    #[test]
    fn each_form_of_selector_is_understood() {
        let pod = json!({"metadata": {"labels": {"app": "web", "flag": ""}}});
        let selects =
            |selector| Selection::of(&Query::all(&ApiResource::erase::<Pod>(&())).labels(selector)).matches(&pod);
        for selector in
            ["", "app", "!tier", "app=web", "app==web", "flag=", "tier!=db", "app in (db, web),tier notin (a,b)"]
        {
            assert!(selects(selector), "{selector}");
        }
        for selector in ["tier", "!app", "app=db", "app!=web", "app in (a,b)", "app notin (db,web)", "app,tier"] {
            assert!(!selects(selector), "{selector}");
        }
    }
}
