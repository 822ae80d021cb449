//! A gauge sample, as a plan or a replica publishes it.

/// One sample of an integer gauge.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gauge {
    /// The metric's name.
    pub name: String,
    /// Its help text.
    pub help: &'static str,
    /// Its labels.
    pub labels: Vec<(&'static str, String)>,
    /// Its value.
    pub value: i64,
}

impl Gauge {
    /// A sample with no labels.
    pub fn new(name: impl Into<String>, help: &'static str, value: i64) -> Self {
        Self { name: name.into(), help, labels: Vec::new(), value }
    }

    /// Adds a label.
    #[must_use]
    pub fn label(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.labels.push((name, value.into()));
        self
    }
}
