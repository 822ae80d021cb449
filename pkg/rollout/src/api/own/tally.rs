//! How reports count nodes, and name a few of them.

use serde::{Deserialize, Serialize};

/// The most names that a message lists.
pub(crate) const MOST_NAMES: usize = 10;

/// A count, and the first few names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tally {
    pub count: u32,
    pub names: Vec<String>,
}

impl Tally {
    pub fn add(&mut self, name: impl FnOnce() -> String) {
        self.count += 1;
        if self.names.len() < MOST_NAMES {
            self.names.push(name());
        }
    }

    /// Such as `a, b and 3 more`.
    pub fn first_names(&self) -> String {
        let names = self.names.join(", ");
        match (self.count as usize).saturating_sub(self.names.len()) {
            0 => names,
            more => format!("{names} and {more} more"),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.names.sort();
        for name in &other.names {
            // Of hundreds of shards, few have a name that comes early enough to be copied.
            if self.names.get(MOST_NAMES - 1).is_none_or(|last| name < last) {
                self.names.insert(self.names.partition_point(|earlier| earlier < name), name.clone());
            }
        }
        self.names.truncate(MOST_NAMES);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_keeps_the_first_names_of_all() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut sum = Tally::default();
        let mut all = Vec::new();
        for _ in 0..50 {
            let names = Vec::from_iter((0..rng.usize(..=MOST_NAMES)).map(|_| rng.u16(..500).to_string()));
            all.extend_from_slice(&names);
            sum.merge(&Tally { count: names.len() as u32, names });
            all.sort();
            assert_eq!((sum.count as usize, &*sum.names), (all.len(), &all[..all.len().min(MOST_NAMES)]));
        }
    }
}
