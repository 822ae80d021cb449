//! One `upstream` block for each distinct set of endpoints.

use std::collections::BTreeMap;

use crate::table::Endpoints;

#[derive(Default)]
pub(super) struct Upstreams<'a> {
    numbers: BTreeMap<&'a Endpoints, usize>,
}

impl<'a> Upstreams<'a> {
    /// Returns its name. NGINX takes no upstream without servers, so no endpoints give `None`.
    pub fn add(&mut self, endpoints: &'a Endpoints) -> Option<String> {
        if endpoints.is_empty() {
            return None;
        }
        let next = self.numbers.len();
        Some(name(*self.numbers.entry(endpoints).or_insert(next)))
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        for (endpoints, &number) in &self.numbers {
            let servers: String = endpoints.iter().map(|address| format!(" server {address};")).collect();
            text += &format!("  upstream {} {{{servers} }}\n", name(number));
        }
        text
    }
}

fn name(number: usize) -> String {
    format!("backend_{number}")
}
