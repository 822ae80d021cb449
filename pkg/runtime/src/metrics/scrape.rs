//! The samples whose names are not known in advance, or that are read only when the page is asked for.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge},
};

use super::{families::Labels, gauge::Gauge, recorder::RingMetrics};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Series {
    name: String,
    labels: Labels,
}

struct Total {
    help: &'static str,
    value: u64,
}

#[derive(Default)]
pub(super) struct Scraped {
    rings: Mutex<Vec<Weak<RingMetrics>>>,
    gauges: Mutex<BTreeMap<Series, Gauge>>,
    totals_by_name: Mutex<BTreeMap<&'static str, Total>>,
}

impl Scraped {
    pub fn add_ring(&self, ring: &Arc<RingMetrics>) {
        self.rings.lock().push(Arc::downgrade(ring));
    }

    /// The rings whose controllers still run.
    pub fn rings(&self) -> Vec<Arc<RingMetrics>> {
        let mut rings = self.rings.lock();
        rings.retain(|ring| ring.strong_count() > 0);
        rings.iter().filter_map(Weak::upgrade).collect()
    }

    pub fn set(&self, gauge: Gauge) {
        let series = Series { name: gauge.name.clone(), labels: gauge.labels.clone() };
        self.gauges.lock().insert(series, gauge);
    }

    pub fn get(&self, name: &str) -> Option<i64> {
        let series = Series { name: name.into(), labels: Labels::new() };
        self.gauges.lock().get(&series).map(|gauge| gauge.value)
    }

    pub fn count(&self, name: &'static str, help: &'static str, by: u64) {
        self.totals_by_name.lock().entry(name).or_insert(Total { help, value: 0 }).value += by;
    }
}

impl fmt::Debug for Scraped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scraped").finish_non_exhaustive()
    }
}

impl Collector for Scraped {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for (name, total) in self.totals_by_name.lock().iter() {
            let encoder = encoder.encode_descriptor(name, total.help, None, MetricType::Counter)?;
            ConstCounter::new(total.value).encode(encoder)?;
        }

        let mut gauges: Vec<_> = self.gauges.lock().values().cloned().collect();
        for ring in self.rings() {
            gauges.append(&mut ring.gauges());
        }
        gauges.sort_by(|a, b| a.name.cmp(&b.name));
        for family in gauges.chunk_by(|a, b| a.name == b.name) {
            let mut encoder = encoder.encode_descriptor(&family[0].name, family[0].help, None, MetricType::Gauge)?;
            for gauge in family {
                ConstGauge::new(gauge.value).encode(encoder.encode_family(&gauge.labels)?)?;
            }
        }
        Ok(())
    }
}
