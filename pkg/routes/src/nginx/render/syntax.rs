//! Values as NGINX's configuration spells them.

use crate::nginx::layout::{Layout, Socket};

/// Inside quotes, NGINX gives a meaning only to these two, as long as the directive takes no variables.
pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}

pub(super) fn socket_address(layout: &Layout, socket: Socket) -> String {
    quoted(&format!("unix:{}", layout.socket(socket).display()))
}
