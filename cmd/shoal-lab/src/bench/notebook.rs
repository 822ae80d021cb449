//! The results so far. They are saved after each run, so that an interrupted benchmark loses none.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::{
    report::Results,
    results::{Column, Run},
    workload::Workload,
};

pub struct Notebook {
    file: PathBuf,
    pub results: Results,
}

impl Notebook {
    pub fn open(directory: &Path) -> Result<Self> {
        fs::create_dir_all(directory)?;
        let file = directory.join("results.json");
        let results = match fs::read(&file) {
            Ok(known) => serde_json::from_slice(&known).with_context(|| format!("cannot use {}", file.display()))?,
            Err(_) => Results::new(),
        };
        Ok(Self { file, results })
    }

    /// Gives each contender an empty column, in place of the workload's earlier runs.
    pub fn begin(&mut self, workload: Workload, contenders: &[&str]) {
        self.results.insert(workload, contenders.iter().copied().map(Column::new).collect());
    }

    /// Keeps the workload's earlier runs, if it has any.
    pub fn resume(&mut self, workload: Workload, contenders: &[&str]) -> Result<()> {
        let Some(columns) = self.results.get(&workload) else {
            self.begin(workload, contenders);
            return Ok(());
        };
        let earlier = Vec::from_iter(columns.iter().map(|column| column.name.as_str()));
        ensure!(
            earlier == contenders,
            "cannot resume {}: {} has runs of {earlier:?}, and these flags ask for {contenders:?}",
            workload.name(),
            self.file.display()
        );
        Ok(())
    }

    pub fn column(&self, workload: Workload, contender: usize) -> &Column {
        &self.results[&workload][contender]
    }

    pub fn add(&mut self, workload: Workload, contender: usize, run: Run, was_long: bool) -> Result<()> {
        let column = &mut self.results.entry(workload).or_default()[contender];
        column.runs.push(run);
        column.is_long |= was_long;
        Ok(fs::write(&self.file, serde_json::to_vec(&self.results)?)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::results::Measures;

    const BOTH: [&str; 2] = ["peer", "shoal"];

    /// The peer has made one long run, and shoal none.
    fn interrupted(directory: &Path) -> Notebook {
        let mut notebook = Notebook::open(directory).unwrap();
        notebook.resume(Workload::Fleet, &BOTH).unwrap();
        notebook.add(Workload::Fleet, 0, Run { measures: Measures::new(), progress: Vec::new() }, true).unwrap();
        Notebook::open(directory).unwrap()
    }

    #[test]
    fn a_resumed_workload_makes_only_the_runs_that_it_lacks() {
        let directory = tempfile::tempdir().unwrap();
        let mut notebook = interrupted(directory.path());
        let turns_due = |notebook: &Notebook, contender, long_runs| {
            Vec::from_iter((1..=3).filter(|turn| notebook.column(Workload::Fleet, contender).is_due(*turn, long_runs)))
        };

        notebook.resume(Workload::Fleet, &BOTH).unwrap();
        assert_eq!([turns_due(&notebook, 0, 1), turns_due(&notebook, 0, 3)], [vec![], vec![2, 3]]);
        assert_eq!(turns_due(&notebook, 1, 1), [1, 2, 3]);

        notebook.begin(Workload::Fleet, &BOTH);
        assert_eq!(turns_due(&notebook, 0, 3), [1, 2, 3]);
    }

    #[test]
    fn resuming_without_the_peer_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        let error = interrupted(directory.path()).resume(Workload::Fleet, &["shoal"]).unwrap_err().to_string();
        assert!(error.ends_with(r#"has runs of ["peer", "shoal"], and these flags ask for ["shoal"]"#), "{error}");
    }
}
