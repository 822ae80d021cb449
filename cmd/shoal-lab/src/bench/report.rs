//! The table and the plots.

use std::{collections::BTreeMap, fmt::Write, fs, path::Path};

use anyhow::Result;
use clap::ValueEnum;
use plotters::prelude::*;

use super::{Column, Measure, Workload};

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let middle = values.get(values.len().checked_sub(1)? / 2..=values.len() / 2)?;
    Some(middle.iter().sum::<f64>() / middle.len() as f64)
}

impl Measure {
    fn title(self) -> &'static str {
        match self {
            Self::Time => "Time to complete (s)",
            Self::FirstPod => "Time to the first pod (s)",
            Self::StageGap => "Median gap between stages (s)",
            Self::Writes => "Writes a node",
            Self::Cpu => "Controller CPU, all replicas (s)",
            Self::ControlPlaneCpu => "API server and etcd CPU (s)",
            Self::Memory => "Peak memory, largest replica (MiB)",
            Self::IdleCpu => "CPU under heartbeats (cores)",
            Self::CachedNodes => "Nodes cached, busiest replica",
            Self::MemoryAboveBase => "Its memory above idle (MiB)",
            Self::CpuAboveBase => "Its CPU above idle (s)",
            Self::WatchBytes => "Its watch traffic (MiB)",
            Self::Violations => "Checker violations, worst run",
            Self::Pass => "A shard's whole pass (ms)",
            Self::CoordinatorPass => "The coordinator's shard's (ms)",
        }
    }
}

impl Column {
    fn value(&self, measure: Measure) -> Option<f64> {
        let all = self.runs.iter().filter_map(|run| run.measures.get(&measure).copied());
        if measure == Measure::Violations { all.reduce(f64::max) } else { median(all) }
    }
}

/// To about three significant digits.
fn rounded(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { (2.0 - value.abs().log10().floor()).max(0.0) };
    format!("{value:.*}", decimals as usize)
}

/// Writes `table.md` and an SVG for each workload that has a peer, and returns the table.
pub fn write(results: &BTreeMap<Workload, Vec<Column>>, directory: &Path) -> Result<String> {
    let mut table = String::new();
    for (workload, columns) in results {
        let named = workload.to_possible_value().unwrap_or("".into());
        let title = named.get_help().map(ToString::to_string).unwrap_or_default();
        let heads: String =
            columns.iter().map(|column| format!(" {} ({} run(s)) |", column.name, column.runs.len())).collect();
        writeln!(table, "| {title} |{heads}\n|---|{}", "---:|".repeat(columns.len()))?;
        for measure in columns.iter().flat_map(|column| &column.runs).take(1).flat_map(|run| run.measures.keys()) {
            let yardstick = columns[0].value(*measure).filter(|value| *value > 0.0);
            let cells = columns.iter().enumerate().map(|(index, column)| match (column.value(*measure), yardstick) {
                (Some(value), Some(first)) if index > 0 && value > 0.0 => {
                    let ratio = if value < first {
                        format!("÷ {}", rounded(first / value))
                    } else {
                        format!("× {}", rounded(value / first))
                    };
                    format!(" {} ({ratio}) |", rounded(value))
                }
                (value, _) => format!(" {} |", value.map(rounded).unwrap_or_default()),
            });
            writeln!(table, "| {} |{}", measure.title(), cells.collect::<String>())?;
        }
        writeln!(table)?;
        if matches!(workload, Workload::Wide | Workload::Reboots) {
            plot(&title, columns, &directory.join(named.get_name()).with_extension("svg"))?;
        }
    }
    fs::write(directory.join("table.md"), &table)?;
    Ok(table)
}

/// Complete nodes over time, in every run.
fn plot(title: &str, columns: &[Column], file: &Path) -> Result<()> {
    let ends = columns.iter().flat_map(|column| &column.runs).filter_map(|run| run.progress.last());
    let (seconds, nodes) = ends.fold((1.0_f64, 1), |most, end| (most.0.max(end.0), most.1.max(end.1)));
    let area = SVGBackend::new(file, (640, 320)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut frame = ChartBuilder::on(&area);
    frame.caption(title, ("sans-serif", 18)).margin(12).x_label_area_size(40).y_label_area_size(55);
    let mut chart = frame.build_cartesian_2d(0.0..seconds * 1.02, 0..nodes)?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .x_label_formatter(&|at| format!("{at:.0}"))
        .x_desc("seconds")
        .y_desc("nodes complete")
        .draw()?;
    for (column, colour) in columns.iter().rev().zip([RGBColor(0, 114, 178), RGBColor(213, 94, 0)]) {
        let lines = column.runs.iter().map(|run| PathElement::new(run.progress.clone(), colour.stroke_width(2)));
        chart
            .draw_series(lines)?
            .label(&column.name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour.stroke_width(2)));
    }
    chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).background_style(WHITE).draw()?;
    Ok(area.present()?)
}

#[cfg(test)]
mod tests {
    use super::{super::Run, *};

    #[test]
    fn the_table_has_medians_and_their_ratios() {
        let run = |time| Run {
            measures: [(Measure::Time, time), (Measure::Violations, f64::from(time == 9.0))].into(),
            progress: vec![(time, 1000)],
        };
        let column =
            |name: &str, times: &[f64]| Column { name: name.into(), runs: times.iter().copied().map(run).collect() };
        let results =
            [(Workload::Wide, vec![column("peer", &[300.0, 100.0, 9.0]), column("shoal", &[20.0, 30.0])])].into();
        let directory = tempfile::tempdir().unwrap();
        let table = write(&results, directory.path()).unwrap();
        assert!(
            table.contains(
                "| Time to complete (s) | 100 | 25.0 (÷ 4.00) |\n| Checker violations, worst run | 1.00 | 0 |"
            ),
            "{table}"
        );
        assert!(fs::read_to_string(directory.path().join("wide.svg")).unwrap().contains("shoal"));
    }
}
