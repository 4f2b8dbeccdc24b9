//! Evaluates each selector once for all devices that are alike in what the selector reads.

use std::sync::Arc;

use berth_api::device_selector::{DeviceSelector, DeviceView, Property};
use berth_engine::Name;
use rustc_hash::FxHashMap;

use super::slice::Description;

/// A device's driver, whether it allows multiple allocations, and the properties that a selector reads.
type Seen = (Name, bool, Vec<Arc<Property>>);

struct Entry {
    selector: Result<DeviceSelector, String>,
    results: FxHashMap<Seen, Result<bool, String>>,
    /// The results of the last run that this run has not needed yet.
    earlier: FxHashMap<Seen, Result<bool, String>>,
}

#[derive(Default)]
pub(super) struct Selectors {
    by_text: FxHashMap<Name, Entry>,
    /// Whether a selector has had its turn in this run, and has taken some devices for not matching.
    pub(super) has_skipped: bool,
    pub(super) evaluations: u64,
}

impl Selectors {
    /// Ends a run, and drops the selectors that are no longer in use. With `has_seen_all`, the run has asked about every
    /// device that matters, so the results for other devices are dropped too.
    pub(super) fn end_run(&mut self, is_in_use: impl Fn(&str) -> bool, has_seen_all: bool) {
        self.by_text.retain(|text, _| is_in_use(text));
        for entry in self.by_text.values_mut() {
            if has_seen_all {
                entry.earlier.clear();
            }
            entry.earlier.extend(std::mem::take(&mut entry.results));
            entry.selector.iter_mut().for_each(DeviceSelector::begin_turn);
        }
    }

    /// Keeps the items whose device passes the selector. An error quotes the selector.
    pub(super) fn retain<T>(
        &mut self,
        text: &Name,
        items: &mut Vec<T>,
        description: impl Fn(&T) -> &Arc<Description>,
    ) -> Result<(), String> {
        let entry = self.by_text.entry(text.clone()).or_insert_with(|| Entry {
            selector: DeviceSelector::compile(text),
            results: FxHashMap::default(),
            earlier: FxHashMap::default(),
        });
        let Entry { selector, results, earlier } = entry;
        let mut by_address = FxHashMap::default();
        let mut error = selector.as_ref().err().cloned();
        items.retain(|item| {
            let (Ok(selector), None, device) = (selector.as_mut(), &error, description(item)) else { return false };
            *by_address.entry(Arc::as_ptr(device) as usize).or_insert_with(|| {
                let read = device.properties.iter().filter(|property| selector.reads(property));
                let seen = (device.driver.clone(), device.allows_multiple_allocations, Vec::from_iter(read.cloned()));
                let result = match results.get(&seen).cloned().or_else(|| earlier.remove(&seen)) {
                    Some(known) => known,
                    None if selector.is_turn_over() => {
                        self.has_skipped = true;
                        return false;
                    }
                    None => {
                        self.evaluations += 1;
                        let properties = Vec::from_iter(seen.2.iter().map(|property| &**property));
                        selector.matches(&DeviceView {
                            driver: &seen.0,
                            allows_multiple_allocations: seen.1,
                            properties: &properties,
                        })
                    }
                };
                error = result.as_ref().err().cloned();
                *results.entry(seen).or_insert(result) == Ok(true)
            })
        });
        let quoted = || text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(200).collect::<String>();
        error.map_or(Ok(()), |why| Err(format!("`{}` {why}", quoted())))
    }
}
