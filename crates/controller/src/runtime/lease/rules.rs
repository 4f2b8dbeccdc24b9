//! Who may take a lease, and when. No I/O and no clock.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};

use super::LeaseOptions;

/// A lease record, and when this process first saw it. The timestamps in the record come from another clock, so they
/// are not used.
pub(super) struct ObservedRecord {
    record: LeaseSpec,
    since: Instant,
}

#[derive(Debug, PartialEq)]
pub(super) enum Action {
    Claim,
    /// Someone else holds the lease, for this much longer unless they renew it.
    Wait(Duration),
    StepDown,
}

/// If the lease is deleted, the last record stays in force, since its holder may still believe that it leads.
pub(super) fn observe(observed: &mut Option<ObservedRecord>, lease: Option<&Lease>, now: Instant) {
    let Some(lease) = lease else { return };
    let record = lease.spec.clone().unwrap_or_default();
    if observed.as_ref().is_none_or(|seen| seen.record != record) {
        *observed = Some(ObservedRecord { record, since: now });
    }
}

pub(super) fn decide(observed: Option<&ObservedRecord>, identity: &str, leading: bool, now: Instant) -> Action {
    let Some(ObservedRecord { record, since }) = observed else { return Action::Claim };
    let holder = record.holder_identity.as_deref().unwrap_or_default();
    let duration = Duration::from_secs(record.lease_duration_seconds.unwrap_or(0).try_into().unwrap_or(0));
    let left = duration.saturating_sub(now.saturating_duration_since(*since));
    if holder == identity {
        Action::Claim
    } else if leading {
        // Even if the lease is free now, another process may have led meanwhile.
        Action::StepDown
    } else if holder.is_empty() || left.is_zero() {
        Action::Claim
    } else {
        Action::Wait(left)
    }
}

pub(super) fn is_held_by(lease: &Lease, identity: &str) -> bool {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()) == Some(identity)
}

/// The Lease to write in order to take or renew it.
pub(super) fn claimed(current: Option<Lease>, options: &LeaseOptions, now: Timestamp) -> Lease {
    let existed = current.is_some();
    let mut lease = current.unwrap_or_default();
    let is_renewal = is_held_by(&lease, &options.identity);
    lease.metadata.name = Some(options.name.clone());
    let record = lease.spec.get_or_insert_default();
    if !is_renewal {
        record.holder_identity = Some(options.identity.clone());
        record.acquire_time = Some(MicroTime(now));
        record.lease_transitions = Some(record.lease_transitions.unwrap_or(0).saturating_add(existed.into()));
    }
    record.renew_time = Some(MicroTime(now));
    // client-go compares records in whole seconds, so it may start counting up to a second before the last renewal.
    let duration = options.lease_duration.max(options.renew_deadline + Duration::from_secs(1));
    record.lease_duration_seconds = Some(duration.as_millis().div_ceil(1000).try_into().unwrap_or(i32::MAX));
    lease
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    fn options(identity: &str) -> LeaseOptions {
        LeaseOptions {
            namespace: "system".into(),
            name: "leader".into(),
            identity: identity.into(),
            lease_duration: seconds(15),
            renew_deadline: seconds(10),
            retry_period: seconds(2),
        }
    }

    fn lease(holder: &str, renewed: i64) -> Option<Lease> {
        Some(claimed(None, &options(holder), Timestamp::from_second(renewed).unwrap()))
    }

    /// The action of the candidate "us" after it has read each lease at the given second.
    fn after(observations: &[(u64, Option<Lease>)], leading: bool) -> Action {
        let (start, mut observed) = (Instant::now(), None);
        for (second, lease) in observations {
            observe(&mut observed, lease.as_ref(), start + seconds(*second));
        }
        decide(observed.as_ref(), "us", leading, start + seconds(observations.last().unwrap().0))
    }

    #[test]
    fn a_missing_or_released_lease_is_claimed_at_once() {
        assert_eq!(after(&[(0, None)], false), Action::Claim);
        assert_eq!(after(&[(0, lease("them", 0)), (1, lease("", 0))], false), Action::Claim);
    }

    #[test]
    fn expiry_counts_from_our_first_sight_however_old_the_record_says_it_is() {
        assert_eq!(after(&[(0, lease("them", 0)), (14, lease("them", 0))], false), Action::Wait(seconds(1)));
        assert_eq!(after(&[(0, lease("them", 0)), (15, lease("them", 0))], false), Action::Claim);
    }

    #[test]
    fn a_renewal_starts_the_count_again() {
        assert_eq!(after(&[(0, lease("them", 0)), (20, lease("them", 2))], false), Action::Wait(seconds(15)));
    }

    #[test]
    fn deleting_the_lease_does_not_cut_its_holders_term_short() {
        assert_eq!(after(&[(0, lease("them", 0)), (5, None)], false), Action::Wait(seconds(10)));
        assert_eq!(after(&[(0, lease("us", 0)), (5, None)], true), Action::Claim);
    }

    #[test]
    fn a_claim_whose_reply_was_lost_is_repeated() {
        assert_eq!(after(&[(0, lease("us", 0))], false), Action::Claim);
    }

    #[test]
    fn a_leader_steps_down_when_the_lease_is_no_longer_its_own() {
        assert_eq!(after(&[(0, lease("them", 0))], true), Action::StepDown);
        assert_eq!(after(&[(0, lease("", 0))], true), Action::StepDown);
    }

    #[test]
    fn only_a_change_of_holder_counts_as_a_transition() {
        let later = Timestamp::from_second(60).unwrap();
        let renewed = claimed(lease("us", 0), &options("us"), later).spec.unwrap();
        assert_eq!(
            (renewed.lease_transitions, renewed.acquire_time),
            (Some(0), Some(MicroTime(Timestamp::UNIX_EPOCH)))
        );
        let taken = claimed(lease("them", 0), &options("us"), later).spec.unwrap();
        assert_eq!((taken.lease_transitions, taken.acquire_time), (Some(1), Some(MicroTime(later))));
    }

    #[test]
    fn the_stated_duration_exceeds_the_renew_deadline_by_a_whole_second() {
        let (lease_duration, renew_deadline) = (Duration::from_millis(2900), Duration::from_millis(2500));
        let options = LeaseOptions { lease_duration, renew_deadline, ..options("us") };
        assert_eq!(claimed(None, &options, Timestamp::UNIX_EPOCH).spec.unwrap().lease_duration_seconds, Some(4));
    }
}
