//! Reads manifests as kubectl would, within limits, and says where each mistake is.

use std::{
    fmt,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use serde_saphyr::{Options, Spanned};
use shoal_rollout::inspect::Manifest;

const MOST_BYTES: usize = 8 << 20;
const MOST_DEPTH: usize = 64;

pub fn read(paths: &[PathBuf]) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for path in paths {
        for file in files_in(path)? {
            let name = if file == Path::new("-") { "standard input".into() } else { file.display().to_string() };
            let text = load(&file).with_context(|| format!("cannot read {name}"))?;
            manifests.extend(parse(&name, &text)?);
        }
    }
    ensure!(!manifests.is_empty(), "the input has no NodeWright, Skyhook, DeploymentPolicy or DisruptionLimit");
    Ok(manifests)
}

fn files_in(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files: Vec<_> = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    files
        .retain(|file| file.extension().is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|one| ending == *one)));
    files.sort();
    Ok(files)
}

fn load(file: &Path) -> Result<String> {
    let source: Box<dyn Read> =
        if file == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(File::open(file)?) };
    let mut bytes = Vec::new();
    source.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MOST_BYTES, "it is larger than {} MiB", MOST_BYTES >> 20);
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&bytes.as_chunks().0.iter().map(|pair| unit(*pair)).collect::<Vec<_>>()).ok()
    };
    let text = match bytes[..] {
        // What `>` writes in Windows PowerShell.
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    Ok(text.context("it is neither UTF-8 nor UTF-16")?.trim_start_matches('\u{feff}').into())
}

fn limits() -> Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_depth: MOST_DEPTH, max_total_scalar_bytes: 2 * MOST_BYTES, max_nodes: 1_000_000, max_events: 2_000_000 },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 100_000 },
        with_snippet: false,
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => 0,
    }
}

fn is_limit(error: &serde_saphyr::Error) -> bool {
    use serde_saphyr::Error::*;
    match error {
        Budget { .. } | AliasReplayLimitExceeded { .. } | AliasReplayStackDepthExceeded { .. } => true,
        // These wrap another error, and keep only its text.
        AliasError { .. } | ExternalMessage { .. } => {
            ["budget breached", "limit exceeded"].iter().any(|words| error.to_string().contains(words))
        }
        _ => false,
    }
}

fn describe(error: &serde_saphyr::Error) -> String {
    let place = error.location().map(|at| format!(", at line {}", at.line())).unwrap_or_default();
    match is_limit(error) {
        true => format!(
            "it is nested more than {MOST_DEPTH} deep, or has too many values once its aliases are expanded{place}"
        ),
        false => error.render_with_formatter(&serde_saphyr::UserMessageFormatter),
    }
}

fn documents(text: &str) -> Result<Vec<Value>> {
    serde_saphyr::from_multiple_with_options(text, limits()).or_else(|error| {
        // JSON objects may follow one another with no separator, which is not YAML.
        match serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>() {
            Ok(all) if all.len() > 1 && all.iter().all(|one| depth(one) <= MOST_DEPTH) => Ok(all),
            Ok(_) | Err(_) => bail!("{}", describe(&error)),
        }
    })
}

fn parse(file: &str, text: &str) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for (index, document) in documents(text).with_context(|| format!("cannot read {file}"))?.iter().enumerate() {
        let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        let items = document["items"].as_array().filter(|_| is_list);
        let items = items.map(|all| all.iter().enumerate().map(|(at, item)| (format!("items.{at}."), item)).collect());
        for (prefix, object) in items.unwrap_or(vec![(String::new(), document)]) {
            let [kind, name] =
                [&object["kind"], &object["metadata"]["name"]].map(|field| field.as_str().unwrap_or("?"));
            match Manifest::new(object) {
                Ok(Some(manifest)) => manifests.push(manifest),
                Ok(None) => {
                    eprintln!("warning: {file}: {} has no part in rollouts", format!("{kind} {name}").escape_debug())
                }
                Err(bad) => {
                    let line =
                        line_of(text, index, &(prefix + &bad.path)).map(|line| format!(":{line}")).unwrap_or_default();
                    let which = if kind == "?" { format!("document {}", index + 1) } else { format!("{kind} {name}") };
                    return Err(anyhow!("{file}{line}: {which}: {bad}"));
                }
            }
        }
    }
    Ok(manifests)
}

/// The line of the longest part of a dotted path that the document has.
fn line_of(text: &str, document: usize, path: &str) -> Option<u64> {
    let outlines: Vec<Outline> = serde_saphyr::from_multiple_with_options(text, limits()).ok()?;
    let path = path.replace('[', ".").replace(']', "") + ".";
    let (mut outline, mut rest, mut line) = (outlines.get(document)?, path.as_str(), None);
    // Keys may have dots of their own.
    while let Some((key, at, below)) =
        outline.0.iter().filter(|(key, ..)| rest.starts_with(&format!("{key}."))).max_by_key(|(key, ..)| key.len())
    {
        (outline, rest, line) = (below, &rest[key.len() + 1..], at.or(line));
    }
    line
}

/// The keys of a document, each with its line.
#[derive(Default)]
struct Outline(Vec<(String, Option<u64>, Outline)>);

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! scalars {
    ($($method:ident($($value:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $value)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> de::Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("YAML")
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
        visit_unit(),
        visit_none()
    );

    fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            self.0.push((self.0.len().to_string(), None, item));
        }
        Ok(self)
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((key, below)) = fields.next_entry::<Spanned<String>, _>()? {
            self.0.push((key.value, Some(key.referenced.line()), below));
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = include_str!("../../../../examples/kernel-tuning.yaml");

    fn read_bytes(bytes: impl AsRef<[u8]>) -> Result<usize, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        read(&[file.path().into()]).map(|all| all.len()).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn files_are_read_as_people_and_tools_write_them() {
        let json = serde_json::to_string_pretty(&documents(GOOD).unwrap()[0]).unwrap();
        let utf16: Vec<_> = format!("\u{feff}{GOOD}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(read_bytes(utf16), Ok(1));
        for (text, count) in [
            (format!("\u{feff}{}", GOOD.replace('\n', "\r\n")), 1),
            (format!("---\n{GOOD}---\n# nothing\n---\n{{apiVersion: v1, kind: Namespace}}\n---\n{GOOD}---\n"), 2),
            (json.replace("  ", "\t"), 1),
            (format!("{json}\n{json}"), 2),
            (format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{json}, {json}]}}"#), 2),
        ] {
            assert_eq!(read_bytes(&text), Ok(count), "{text}");
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_place() {
        let listed = |text: &str| format!("kind: List\nitems:\n-\n  {}", text.replace('\n', "\n  "));
        for (right, wrong, line, named) in [
            ("interruptionBudget", "interruptBudget", 10, "spec.interruptBudget"),
            ("version: 1.2.0", "verison: 1.2.0", 20, "spec.packages.sysctls.verison"),
            ("version: 1.2.0", "version: 1.2", 20, "spec.packages.sysctls.version"),
            ("type: reboot", "type: rebot", 17, "spec.packages.kernel.interrupt.type"),
            ("spec:", "sepc:", 6, "sepc"),
            ("  name: kernel-tuning", "  name: a\n  lables: {a: b}", 6, "metadata.lables"),
            ("kind: NodeWright", "kind: Nodewright", 3, "kind"),
            ("v1alpha1", "v1", 2, "apiVersion"),
        ] {
            let bad = GOOD.replace(right, wrong);
            for (text, line) in [(bad.clone(), line), (format!("---\n---\n{bad}"), line + 2), (listed(&bad), line + 3)]
            {
                let error = read_bytes(text).unwrap_err();
                assert!(error.contains(&format!(":{line}: ")) && error.contains(named), "{error}");
            }
        }
        assert!(
            read_bytes(GOOD.replace("percent: 10", "percent: 10\n    percent: 100")).unwrap_err().contains("line 12")
        );
        assert!(read_bytes("budget: 1\nbudget: 2").unwrap_err().contains("duplicate"));
        assert!(read_bytes("").unwrap_err().contains("no NodeWright"));
    }

    #[test]
    fn input_past_a_limit_is_refused() {
        let levels = (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 3].join(", ")));
        let wide = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), ["*a"; 90].join(", "));
        for (text, limit) in [
            (format!("{GOOD}#{}", " ".repeat(MOST_BYTES)), "8 MiB"),
            (format!("a: {}{}", "[".repeat(70), "]".repeat(70)), "deep"),
            (format!("{}1{}", r#"{"a":"#.repeat(100_000), "}".repeat(100_000)), "deep"),
            (format!("a0: &a0 x\n{}", levels.collect::<String>()), "aliases"),
            (wide, "aliases"),
        ] {
            let error = read_bytes(text).unwrap_err();
            assert!(error.contains(limit) && error.len() < 400, "{error}");
        }
    }
}
