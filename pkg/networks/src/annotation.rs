//! The two annotations of the Network Plumbing specification, and the difference between them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) const REQUESTS: &str = "k8s.v1.cni.cncf.io/networks";
pub(crate) const STATUS: &str = "k8s.v1.cni.cncf.io/network-status";
/// Never attached or detached, whatever the status says.
const RESERVED: [&str; 2] = ["lo", "eth0"];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(crate) struct Request {
    pub name: String,
    #[serde(default)]
    pub namespace: String,
    /// Empty if any will do.
    #[serde(default)]
    pub interface: String,
    #[serde(flatten)]
    pub attributes: Attributes,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attributes {
    #[serde(skip_serializing_if = "Option::is_none")]
    ips: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mac: Option<String>,
    #[serde(rename = "cni-args", skip_serializing_if = "Option::is_none")]
    cni_args: Option<Map<String, Value>>,
}

/// One entry of the status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attachment {
    /// `namespace/name`.
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub interface: String,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl Attachment {
    fn is_fixed(&self) -> bool {
        self.rest.get("default") == Some(&Value::Bool(true))
            || RESERVED.contains(&self.interface.as_str())
            || !is_interface(&self.interface)
    }
}

impl Request {
    pub fn network(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

fn is_interface(name: &str) -> bool {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    plain && name.len() <= 15 && name.starts_with(|c: char| c.is_ascii_alphanumeric())
}

/// Reads a JSON array, or a comma list of `[namespace/]name[@interface]`.
pub(crate) fn requests(text: &str, own_namespace: &str) -> Result<Vec<Request>, String> {
    let short = |item: &str| {
        let (network, interface) = item.split_once('@').unwrap_or((item, ""));
        let (namespace, name) = network.split_once('/').unwrap_or(("", network));
        let [namespace, name, interface] = [namespace, name, interface].map(|part| part.trim().to_owned());
        Request { name, namespace, interface, ..Request::default() }
    };
    let mut all: Vec<Request> = match text.trim() {
        json if json.starts_with(['[', '{']) => serde_json::from_str(json).map_err(|error| error.to_string())?,
        list => list.split(',').filter(|item| !item.trim().is_empty()).map(short).collect(),
    };
    for (index, one) in all.iter().enumerate().filter(|(_, one)| !one.interface.is_empty()) {
        if !is_interface(&one.interface) {
            return Err(format!("{:?} is not an interface name of up to 15 letters, digits, - _ and .", one.interface));
        } else if all[..index].iter().any(|earlier| earlier.interface == one.interface) {
            return Err(format!("interface {} is asked for twice", one.interface));
        }
    }
    all.iter_mut().filter(|one| one.namespace.is_empty()).for_each(|one| one.namespace = own_namespace.into());
    Ok(all)
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Change {
    /// Its interface is named.
    Add(Request),
    Remove(Attachment),
}

/// What turns `actual` into `wanted`: additions in their order, since one may build on another, and
/// then removals. Only an attachment that has the name of a new interface is removed first.
pub(crate) fn changes(wanted: &[Request], actual: &[Attachment]) -> Result<Vec<Change>, String> {
    let mut extra: Vec<_> = actual.iter().filter(|one| !one.is_fixed()).collect();
    let mut claim = |request: &Request| {
        let fits = |one: &&Attachment| {
            one.name == request.network() && [&one.interface, ""].contains(&request.interface.as_str())
        };
        extra.iter().position(fits).map(|at| extra.remove(at)).is_some()
    };
    // Those that name their interface choose first.
    let mut missing: Vec<_> = wanted.iter().filter(|one| one.interface.is_empty() || !claim(one)).cloned().collect();
    missing.retain(|one| !one.interface.is_empty() || !claim(one));

    let taken = |name: &String| {
        wanted.iter().any(|one| one.interface == *name) || actual.iter().any(|one| one.interface == *name)
    };
    let (mut free, mut changes) = ((1_u32..).map(|n| format!("net{n}")).filter(|name| !taken(name)), Vec::new());
    for mut request in missing {
        if request.interface.is_empty() {
            request.interface = free.next().unwrap_or_default();
        }
        let name = request.interface.as_str();
        if RESERVED.contains(&name) || actual.iter().any(|one| one.interface == name && one.is_fixed()) {
            return Err(format!("interface {name} is the pod's own"));
        }
        changes.extend(extra.extract_if(.., |one| one.interface == name).cloned().map(Change::Remove));
        changes.push(Change::Add(request));
    }
    Ok(changes.into_iter().chain(extra.into_iter().rev().cloned().map(Change::Remove)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diff(wanted: &str, actual: &[(&str, &str)]) -> Result<String, String> {
        let default = serde_json::from_str(r#"{"name": "pods", "interface": "pod0", "default": true}"#).unwrap();
        let entry = |(name, interface): &(&str, &str)| Attachment {
            name: format!("ns/{name}"),
            interface: (*interface).into(),
            rest: Map::new(),
        };
        let actual: Vec<_> = [default].into_iter().chain(actual.iter().map(entry)).collect();
        let words = changes(&requests(wanted, "ns")?, &actual)?.into_iter().map(|change| match change {
            Change::Add(one) => format!("+{}@{}", one.network(), one.interface),
            Change::Remove(one) => format!("-{}@{}", one.name, one.interface),
        });
        Ok(words.collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn identity_is_the_network_and_the_interface() {
        for (wanted, actual, expected) in [
            ("b@x, other/a ,", &[][..], "+ns/b@x +other/a@net1"),
            (r#"[{"name": "a", "interface": "x", "ips": ["10.0.0.2/8"]}]"#, &[("a", "x")], ""),
            ("a", &[("a", "net7")], ""),
            ("a, a@net1", &[("a", "net1")], "+ns/a@net2"),
            ("b", &[("a", "net1")], "+ns/b@net2 -ns/a@net1"),
            ("b@net1", &[("a", "net1")], "-ns/a@net1 +ns/b@net1"),
            ("", &[("a", "x"), ("b", "y"), ("c", "eth0")], "-ns/b@y -ns/a@x"),
        ] {
            assert_eq!(diff(wanted, actual).as_deref(), Ok(expected), "{wanted}");
        }
    }

    #[test]
    fn a_bad_request_names_its_fault() {
        for (wanted, fault) in
            [("a@x;y", "not an interface"), ("a@x,b@x", "twice"), ("a@pod0", "own"), ("a@lo", "own"), ("[{}]", "name")]
        {
            assert!(diff(wanted, &[]).is_err_and(|error| error.contains(fault)), "{wanted}");
        }
    }
}
