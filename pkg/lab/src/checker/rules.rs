//! What a test asks of the checker.

/// What must hold, beyond what always must.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// The most nodes at work at once, for each rollout. At work means a bound pod or a cordon.
    pub budget: Option<usize>,
    /// The most nodes cordoned by rollouts at once, over all of them.
    pub disrupted: Option<usize>,
    /// Every package pod needs its node cordoned, not only interrupts.
    pub cordon_first: bool,
    /// Stages may run again, because the test edits config or resets nodes.
    pub reruns: bool,
}

impl Rules {
    pub fn budget(nodes: usize) -> Self {
        Self { budget: Some(nodes), ..Self::default() }
    }
}
