//! A run's replicas, and what faults have done to each.

use anyhow::{Result, ensure};
use shoal_lab::{Lab, process::Signal, replica::Replica};

use crate::{rounds::ROLLOUT, scenario::Target};

/// Names a replica for as long as its process lives. Identities do not: a twin shares one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ProcessId(u32);

/// Who is never restarted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spared {
    Nobody,
    /// In a soak, so that growth in its memory would show.
    First,
}

/// What a fault does to the replicas that it picks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Harm {
    Disturbs,
    Ends,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Running,
    /// By SIGSTOP, so it cannot be scraped.
    Frozen,
    /// By a fault. It keeps its place until it is restarted.
    Ended,
}

pub struct Replicas {
    /// Apart from their states, since the lab takes them as a slice.
    replicas: Vec<Replica>,
    states: Vec<State>,
    pub spared: Spared,
}

impl Replicas {
    pub async fn start(lab: &Lab, count: usize, spared: Spared) -> Result<Self> {
        Ok(Self { replicas: lab.replicas(count).await?, states: vec![State::Running; count], spared })
    }

    pub fn all(&self) -> &[Replica] {
        &self.replicas
    }

    /// Those that can answer a scrape.
    pub fn running(&self) -> impl Iterator<Item = &Replica> {
        self.indexes_in(State::Running).map(|index| &self.replicas[index])
    }

    fn indexes_in(&self, state: State) -> impl Iterator<Item = usize> {
        (0..self.states.len()).filter(move |index| self.states[*index] == state)
    }

    pub fn get_mut(&mut self, index: usize) -> &mut Replica {
        &mut self.replicas[index]
    }

    pub fn id(&self, index: usize) -> ProcessId {
        ProcessId(self.replicas[index].process.id())
    }

    pub fn ids(&self, indexes: &[usize]) -> Vec<ProcessId> {
        indexes.iter().map(|index| self.id(*index)).collect()
    }

    /// `None` if a later fault has replaced or removed it.
    pub fn index_of(&self, id: ProcessId) -> Option<usize> {
        (0..self.replicas.len()).find(|index| self.id(*index) == id)
    }

    /// The indexes of the running replicas that a fault strikes.
    pub async fn pick(&self, target: Target, harm: Harm, rng: &mut fastrand::Rng) -> Vec<usize> {
        let is_spared = |index| harm == Harm::Ends && self.spared == Spared::First && index == 0;
        let mut coordinators = Vec::new();
        let mut workers = Vec::new();
        for index in self.indexes_in(State::Running).filter(|index| !is_spared(*index)) {
            if coordinates(&self.replicas[index]).await {
                coordinators.push(index);
            } else {
                workers.push(index);
            }
        }

        let coordinator = coordinators.first().copied();
        let worker = rng.choice(workers.iter().copied());
        match target {
            Target::All => [coordinators, workers].concat(),
            Target::Coordinator => Vec::from_iter(coordinator.or(worker)),
            Target::Worker => Vec::from_iter(worker.or(coordinator)),
        }
    }

    pub fn add(&mut self, replica: Replica) -> ProcessId {
        self.replicas.push(replica);
        self.states.push(State::Running);
        self.id(self.replicas.len() - 1)
    }

    pub fn replace(&mut self, index: usize, replica: Replica) {
        self.replicas[index] = replica;
        self.states[index] = State::Running;
    }

    /// Takes a replica out for good. Unless a fault has ended it, it must stop cleanly.
    pub async fn remove(&mut self, index: usize) -> Result<()> {
        let mut replica = self.replicas.remove(index);
        match self.states.remove(index) {
            State::Running | State::Frozen => replica.stop().await,
            State::Ended => Ok(()),
        }
    }

    /// Sends a signal that ends a replica, and does not wait for that.
    pub fn end(&mut self, index: usize, signal: Signal) -> Result<()> {
        self.signal(index, signal, State::Ended)
    }

    pub fn freeze(&mut self, index: usize) -> Result<()> {
        self.signal(index, Signal::SIGSTOP, State::Frozen)
    }

    pub fn thaw(&mut self, index: usize) -> Result<()> {
        self.signal(index, Signal::SIGCONT, State::Running)
    }

    fn signal(&mut self, index: usize, signal: Signal, state: State) -> Result<()> {
        self.states[index] = state;
        self.replicas[index].process.signal(signal)
    }

    /// Starts a new process under a replica's identity, in its place.
    pub async fn restart(&mut self, lab: &Lab, index: usize) -> Result<()> {
        let replica = lab.replica(&self.replicas[index].identity).await?;
        self.replace(index, replica);
        Ok(())
    }

    pub fn check_none_exited_by_itself(&mut self) -> Result<()> {
        for (replica, state) in self.replicas.iter_mut().zip(&self.states) {
            let is_as_expected = *state == State::Ended || replica.process.exited().is_none();
            ensure!(is_as_expected, "{} exited by itself: {}", replica.identity, replica.process.log_tail());
        }
        Ok(())
    }
}

/// Only a rollout's coordinator serves its metrics.
async fn coordinates(replica: &Replica) -> bool {
    replica.metrics().await.is_ok_and(|metrics| metrics.sum_where("skyhook_status", ROLLOUT) > 0.0)
}
