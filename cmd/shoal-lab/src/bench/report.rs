//! The table of results, in Markdown.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::Result;

use super::{
    plot,
    results::{Column, Measure},
    targets::{Bound, TARGETS},
    workload::Workload,
};

pub type Results = BTreeMap<Workload, Vec<Column>>;

/// Writes `table.md` and the plots, and returns the table.
pub fn write(results: &Results, directory: &Path) -> Result<String> {
    let mut tables = targets(results);
    for (workload, columns) in results {
        tables += &table(&workload.title(), columns);
        if workload.is_plotted() {
            plot::write(&workload.title(), columns, &directory.join(format!("{}.svg", workload.name())))?;
        }
    }
    fs::write(directory.join("table.md"), &tables)?;
    Ok(tables)
}

fn targets(results: &Results) -> String {
    let mut table = row("Measure", ["Now".into(), "Target".into()]) + "|---|---:|---|\n";
    for target in TARGETS {
        let figure = results.get(&target.workload).and_then(|columns| target.figure(columns));
        let mut bound = match target.bound {
            Bound::AtMost(most) => format!("{most} at most"),
            Bound::AtLeast(least) => format!("{least} at least"),
        };
        if figure.is_some_and(|figure| !target.bound.admits(figure)) {
            bound += ", **missed**";
        }
        let title = format!("`{}`: {}", target.workload.name(), target.title);
        table += &row(&title, [figure.map_or("not measured".into(), rounded), bound]);
    }
    table + "\n"
}

fn table(title: &str, columns: &[Column]) -> String {
    let heads = columns.iter().map(|column| format!("{} ({} run(s))", column.name, column.runs.len()));
    let mut table = row(title, heads);
    table += &format!("|---|{}\n", "---:|".repeat(columns.len()));

    // Every run of a workload has the same measures.
    if let Some(run) = columns.iter().find_map(|column| column.runs.first()) {
        for measure in run.measures.keys() {
            table += &row(measure.title(), cells(*measure, columns));
        }
    }
    table + "\n"
}

fn row(title: &str, cells: impl IntoIterator<Item = String>) -> String {
    format!("| {title} | {} |\n", Vec::from_iter(cells).join(" | "))
}

/// Each column after the first also has its ratio to the first.
fn cells(measure: Measure, columns: &[Column]) -> Vec<String> {
    let Some((first, others)) = columns.split_first() else { return Vec::new() };
    let yardstick = first.value(measure);
    let mut cells = vec![cell(first, measure, None)];
    cells.extend(others.iter().map(|column| cell(column, measure, yardstick)));
    cells
}

fn cell(column: &Column, measure: Measure, yardstick: Option<f64>) -> String {
    let Some(value) = column.value(measure) else { return String::new() };
    let mut cell = rounded(value);
    if let Some((least, most)) = column.spread(measure) {
        cell += &format!(" [{} to {}]", rounded(least), rounded(most));
    }
    if let Some(ratio) = yardstick.and_then(|yardstick| ratio(value, yardstick)) {
        cell += &format!(" ({ratio})");
    }
    cell
}

fn ratio(value: f64, yardstick: f64) -> Option<String> {
    if value <= 0.0 || yardstick <= 0.0 {
        None
    } else if value < yardstick {
        Some(format!("÷ {}", rounded(yardstick / value)))
    } else {
        Some(format!("× {}", rounded(value / yardstick)))
    }
}

/// To about three significant digits.
fn rounded(value: f64) -> String {
    if value == 0.0 {
        return "0".into();
    }
    let magnitude = value.abs().log10().floor();
    let decimals = (2.0 - magnitude).max(0.0) as usize;
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::results::Run;

    /// A run of 9 s has a violation.
    fn column(name: &str, times: &[f64]) -> Column {
        let run = |time: &f64| Run {
            measures: [(Measure::Time, *time), (Measure::Violations, f64::from(*time == 9.0))].into(),
            progress: vec![(*time, 1000)],
        };
        Column { runs: times.iter().map(run).collect(), ..Column::new(name) }
    }

    #[test]
    fn the_table_has_medians_and_their_ratios() {
        let columns = vec![column("peer", &[300.0, 100.0, 9.0]), column("shoal", &[20.0, 30.0])];
        let directory = tempfile::tempdir().unwrap();
        let table = write(&[(Workload::Wide, columns)].into(), directory.path()).unwrap();
        let rows = "| Time to complete (s) | 100 [9.00 to 300] | 25.0 [20.0 to 30.0] (÷ 4.00) |\n\
            | Checker violations, worst run | 1.00 [0 to 1.00] | 0 |";
        assert!(table.contains(rows), "{table}");
        assert!(fs::read_to_string(directory.path().join("wide.svg")).unwrap().contains("shoal"));
    }

    #[test]
    fn a_target_is_met_missed_or_not_measured() {
        for (rival, time, cells) in [
            ("peer", 100.0, "5.00 | 5 at least |"),
            ("peer", 80.0, "4.00 | 5 at least, **missed** |"),
            ("baseline", 100.0, "not measured | 5 at least |"),
        ] {
            let table = targets(&[(Workload::Wide, vec![column(rival, &[time]), column("shoal", &[20.0])])].into());
            assert!(table.contains(&format!("| `wide`: time against the peer | {cells}")), "{table}");
        }
    }

    #[test]
    fn a_slowdown_against_a_baseline_shows_to_the_percent() {
        let table = table("wide", &[column("baseline", &[50.0]), column("shoal", &[54.5])]);
        assert!(table.contains("| Time to complete (s) | 50.0 | 54.5 (× 1.09) |"), "{table}");
    }
}
