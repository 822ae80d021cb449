//! The error of every command.

use std::ops::Range;

/// The HTTP codes that blame the request. From 429 on, they blame the server or its load.
const BAD_REQUEST_CODES: Range<u16> = 400..429;

/// Why a question could not be answered, or an order not carried out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A request failed.
    #[error("cannot {action}: {}", shoal_runtime::describe(.error))]
    Api {
        /// What was tried.
        action: String,
        /// What the client said.
        error: Box<kube::Error>,
    },
    /// The object does not exist.
    #[error("there is no {0}")]
    NotFound(String),
    /// The request makes no sense in the present state.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    /// Whether the same request may well succeed later.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Api { error, .. } => !blames_the_request(error),
            Self::NotFound(_) | Self::Refused(_) => false,
        }
    }
}

fn blames_the_request(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if BAD_REQUEST_CODES.contains(&status.code))
}

/// For `map_err`. `action` completes "cannot ...".
pub(crate) fn failed(action: impl Into<String>) -> impl FnOnce(kube::Error) -> Error {
    |error| Error::Api { action: action.into(), error: error.into() }
}
