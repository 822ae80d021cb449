//! Complete nodes over time, in every run of a workload.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

use super::results::Column;

const SIZE: (u32, u32) = (640, 320);
/// From the last column, which is this checkout's shoal.
const COLOURS: [RGBColor; 2] = [RGBColor(0, 114, 178), RGBColor(213, 94, 0)];

pub fn write(title: &str, columns: &[Column], file: &Path) -> Result<()> {
    let ends = columns.iter().flat_map(|column| &column.runs).filter_map(|run| run.progress.last());
    let longest = ends.clone().map(|(seconds, _)| *seconds).fold(1.0, f64::max);
    let most_nodes = ends.map(|(_, nodes)| *nodes).fold(1, usize::max);

    let area = SVGBackend::new(file, SIZE).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .caption(title, ("sans-serif", 18))
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(55)
        .build_cartesian_2d(0.0..longest * 1.02, 0..most_nodes)?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .x_label_formatter(&|seconds| format!("{seconds:.0}"))
        .x_desc("seconds")
        .y_desc("nodes complete")
        .draw()?;

    for (column, colour) in columns.iter().rev().zip(COLOURS) {
        let stroke = colour.stroke_width(2);
        let lines = column.runs.iter().map(|run| PathElement::new(run.progress.clone(), stroke));
        let legend = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], stroke);
        chart.draw_series(lines)?.label(&column.name).legend(legend);
    }
    chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).background_style(WHITE).draw()?;
    Ok(area.present()?)
}
