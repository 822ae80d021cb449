//! The fields of the CRDs and the values of the chart, from their JSON schemas.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use anyhow::Result;
use serde_json::Value;
use shoal_lab::{api, process::run};

use super::list::List;

pub fn crd_fields(shoal: &Path) -> Result<List> {
    let mut names = BTreeSet::new();
    for crd in api::documents(&run(Command::new(shoal).arg("crds"))?)? {
        for short in api::items(&crd["spec"]["names"]["shortNames"]) {
            names.insert(format!("{} as {}", api::name(&crd), api::text(short)));
        }
        for version in api::items(&crd["spec"]["versions"]).iter().filter(|version| version["served"] == true) {
            let schema = &version["schema"]["openAPIV3Schema"];
            let kind = format!("{}/{}", api::name(&crd), api::text(&version["name"]));
            names.extend(paths(schema, schema, "").into_iter().map(|path| format!("{kind} {path}")));
            names.insert(kind);
        }
    }
    Ok(List { topic: "crd-fields", names })
}

/// The schema refuses any value that it does not list. `source` is the root of a source tree.
pub fn chart_values(source: &Path) -> Result<List> {
    let chart = source.join("deploy/chart");
    let schema: Value = serde_json::from_slice(&fs::read(chart.join("values.schema.json"))?)?;
    let mut names = BTreeSet::from_iter(paths(&schema, &schema, ""));
    for values in api::documents(&fs::read_to_string(chart.join("values.yaml"))?)? {
        names.extend(keys(&values, "").into_iter().map(|path| format!("{path} has a default")));
    }
    Ok(List { topic: "chart-values", names })
}

/// Every field below `at`, such as `.packages.*.version`, and each choice of an enum, such as `.type="reboot"`.
fn paths(root: &Value, schema: &Value, at: &str) -> Vec<String> {
    let referenced = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.trim_start_matches('#')));
    let schema = referenced.unwrap_or(schema);

    let mut found: Vec<_> = api::items(&schema["enum"]).iter().map(|choice| format!("{at}={choice}")).collect();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{at}.{name}");
        found.extend(paths(root, field, &path));
        found.push(path);
    }
    for (keyword, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[keyword].is_object() {
            found.extend(paths(root, &schema[keyword], &format!("{at}{step}")));
        }
    }
    found
}

fn keys(value: &Value, at: &str) -> Vec<String> {
    let fields = value.as_object().into_iter().flatten();
    let below = fields.flat_map(|(name, field)| keys(field, &format!("{at}.{name}")));
    below.chain((!at.is_empty()).then(|| at.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fields_are_found_through_maps_lists_and_references() {
        let schema = json!({
            "definitions": {"policy": {"enum": ["Always"]}},
            "properties": {
                "packages": {"additionalProperties": {"properties": {"pull": {"$ref": "#/definitions/policy"}}}},
                "env": {"items": {"properties": {"name": {}}}},
            },
        });
        let found = BTreeSet::from_iter(paths(&schema, &schema, ""));
        let expected = [".env", ".env[].name", ".packages", ".packages.*.pull", r#".packages.*.pull="Always""#];
        assert_eq!(Vec::from_iter(found), expected);
    }
}
