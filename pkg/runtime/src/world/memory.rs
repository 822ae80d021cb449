//! What a subject's last steps left for the next pass to see.

use super::effect::Performed;
use crate::request::{failure::Failure, query::Answer};

#[derive(Default)]
pub(crate) struct Memory {
    pub answers: Vec<Answer>,
    pub results: Vec<Performed>,
    pub failures: Vec<Failure>,
}

impl Memory {
    pub fn is_empty(&self) -> bool {
        self.answers.is_empty() && self.results.is_empty() && self.failures.is_empty()
    }
}
