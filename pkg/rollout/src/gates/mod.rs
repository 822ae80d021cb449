//! What holds work back. A gate is a pure function from facts to "open" or a typed reason.
//!
//! Each folder has one list of gates, in its `mod.rs`:
//!
//! | Folder | Question | Asked by | While a gate is closed |
//! |---|---|---|---|
//! | `compartment` | How many more nodes may start? | The coordinator | It issues no ticket |
//! | `start` | May this node start? | The node's shard, until the node has a ticket | The node asks for no ticket |
//! | `proceed` | May this node go on? | The node's shard, at each step | The node starts no stage, and gives an unused ticket back |
//! | `rollout` | May any node start or go on? | Both, at each step | No ticket is issued and no stage starts |
//!
//! To add a gate, write it in a new file in the folder of its question, and add it to that folder's list.
//! If no [`WaitReason`](crate::api::own::wait::WaitReason) fits, add one: `status`, `explain` and traces
//! then show it. `shoal plan` runs the same gates.

pub mod compartment;
pub mod proceed;
pub mod rollout;
pub mod start;
