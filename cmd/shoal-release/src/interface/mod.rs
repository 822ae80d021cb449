//! The names that users type or read: commands, flags, settings, routes, metrics, CRD fields and chart values.

mod help;
mod list;
mod schema;
mod served;
mod unlisted;

pub use self::{
    help::commands,
    list::List,
    schema::{chart_values, crd_fields},
    served::{metrics, routes},
    unlisted::unlisted,
};
