//! What a request takes of one device, and what it is charged for that. Amounts are in thousandths.

use berth_api::config::DeviceSource;

use super::qualified;
use super::slice::{Capacity, Description, Device};

impl Capacity {
    /// The smallest amount that the request policy allows, and that is no less than `asked`.
    fn rounded(&self, asked: i64) -> Option<i64> {
        let Some(range) = &self.valid_range else {
            let enough = self.valid_values.iter().copied().filter(|valid| *valid >= asked).min();
            return enough.or(self.valid_values.is_empty().then_some(asked));
        };
        let (above, step) =
            (asked.saturating_sub(range.min).max(0).unsigned_abs(), range.step.unwrap_or(1).max(1).unsigned_abs());
        let rounded = range.min.checked_add_unsigned(above.checked_next_multiple_of(step)?)?;
        Some(rounded).filter(|rounded| range.max.is_none_or(|max| *rounded <= max))
    }
}

impl Description {
    /// For each of its capacities, what a request for these takes. None if the device cannot give that.
    pub(super) fn share(&self, asked: &[(String, i64)]) -> Option<Vec<i64>> {
        // Like kube-scheduler, this compares names as they are written.
        if !asked.iter().all(|(name, _)| self.capacities.iter().any(|capacity| *capacity.name == **name)) {
            return None;
        }
        let taken = |capacity: &Capacity| {
            let amount = match asked.iter().find(|(name, _)| **name == *capacity.name) {
                // For a device that only one pod can have, a request is only the least that it must have.
                Some((_, asked)) if !self.allows_multiple_allocations => capacity.value.max(*asked),
                Some((_, asked)) => capacity.rounded(*asked)?,
                None => capacity.default.filter(|_| self.allows_multiple_allocations).unwrap_or(capacity.value),
            };
            Some(amount).filter(|amount| *amount <= capacity.value)
        };
        self.capacities.iter().map(taken).collect()
    }

    pub(super) fn capacity_index(&self, name: &str) -> Option<usize> {
        self.capacities.iter().position(|it| qualified(&self.driver, &it.name) == qualified(&self.driver, name))
    }
}

/// None if the device has nothing of the source's name. `share` is from [`Description::share`].
pub(super) fn by_source(source: &DeviceSource, device: &Device, share: &[i64]) -> Option<i64> {
    let counters = device.consumes.iter().filter(|counter| source.is_counter && *counter.name == *source.name);
    // A GPU that is not partitioned, and a static partition, have no counters. They have a capacity of the same name.
    counters.map(|counter| counter.amount).max().or_else(|| {
        let capacities = &device.description.capacities;
        let index = device.description.capacity_index(&source.name)?;
        if share[index] > 0 {
            return Some(share[index]);
        }
        // A share of 0 sets no limit. The pod then pays for its smallest share of any other capacity, or for all.
        let whole = capacities[index].value;
        let others = capacities.iter().zip(share).filter(|(other, taken)| **taken > 0 && other.value > 0);
        let parts =
            others.map(|(other, taken)| (i128::from(whole) * i128::from(*taken) / i128::from(other.value)) as i64);
        Some(parts.min().unwrap_or(whole))
    })
}
