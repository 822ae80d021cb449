//! An object that a later release wrote, and that this one cannot read.

use std::fmt;

use shoal_runtime::ObjectId;

use crate::api::own::format::FormatVersion;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NewerFormat {
    /// Its Kubernetes kind.
    pub kind: &'static str,
    pub id: ObjectId,
    pub version: FormatVersion,
}

impl fmt::Display for NewerFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, id, version } = self;
        write!(f, "{kind} {id} was written by a newer shoal (format version {version}), and this one cannot read it")
    }
}
