//! The reports of Berth's API group that need more than a single query.
//!
//! `scope` is the namespace in the request's path. `visible` is the only namespace whose jobs the answer may name.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use berth_api::finding::{Check, Finding};
use berth_engine::Name;
use berth_model::jobs::{JobKind, SuspendMode};
use berth_report::answers::{
    Health, JobList, JobsQuery, NodeInventory, NodeMap, NodeQuery, Plan, PlanQuery, QueueQuery, QueueReport, Timeline,
    TimelineQuery, UserFilter, Why, WhyQuery,
};
use berth_report::plan::Planner;
use http::StatusCode;
use jiff::Timestamp;

use super::{QueryLimiter, Server};
use crate::query::forecast::{Effort, Forecaster};
use crate::query::health::{self, HealthSnapshot};
use crate::query::why::{self, NextStep};
use crate::query::{hardware, job_list, plan, queue_report, time_budget, timeline};
use crate::server::error::ApiError;

/// The time for each forecast of a whole queue or of a plan.
const FORECAST_BUDGET: Duration = Duration::from_secs(1);
/// The time for the first attempt at each forecast of one job. It is enough for most jobs.
const QUICK_FORECAST_BUDGET: Duration = Duration::from_millis(40);
/// A certificate gets a warning when less than this is left, and also less than a tenth of its lifetime.
const EXPIRY_WARNING_SECONDS: i64 = 30 * 86_400;

type Scope = Option<String>;

fn bad_request(message: String) -> ApiError {
    ApiError::new(StatusCode::BAD_REQUEST, message)
}

impl Server {
    pub(super) async fn queue(
        &self,
        scope: Scope,
        user: UserFilter,
        query: QueueQuery,
    ) -> Result<QueueReport, ApiError> {
        let usable = scope.as_ref().map(|name| format!(" that namespace {name} can use")).unwrap_or_default();
        let name = query.queue.as_deref().unwrap_or_default();
        let unknown = format!("there is no ClusterQueue or LocalQueue {name:?}{usable}; berth queue lists them");
        let namespace = scope.clone();
        let estimated = self.slow_limiter.run(
            &self.queries,
            move |view| queue_report::snapshot(view, namespace.as_deref(), &query, &user),
            |snapshot| snapshot.map(|snapshot| snapshot.estimate(FORECAST_BUDGET)),
        );
        let estimated = estimated.await?.ok_or_else(|| bad_request(unknown))?;
        self.queries.ask(move |view| queue_report::finish(view, scope.as_deref(), estimated)).await
    }

    pub(super) async fn jobs(&self, scope: Scope, visible: Scope, query: JobsQuery) -> Result<JobList, ApiError> {
        if query.limit > JobsQuery::MAX_LIMIT {
            let (limit, max) = (query.limit, JobsQuery::MAX_LIMIT);
            return Err(bad_request(format!("the limit {limit} is over {max}; use offset to get more jobs")));
        }
        if query.search.as_ref().is_some_and(|search| search.len() > JobsQuery::MAX_SEARCH_BYTES) {
            return Err(bad_request(format!("the search is longer than {} bytes", JobsQuery::MAX_SEARCH_BYTES)));
        }
        let selected = self.slow_limiter.run(
            &self.queries,
            move |view| job_list::snapshot(view, scope.as_deref(), query),
            |snapshot| snapshot.select(FORECAST_BUDGET),
        );
        let selected = selected.await?;
        self.queries.ask(move |view| job_list::finish(view, visible.as_deref(), selected)).await
    }

    pub(super) async fn timeline(&self, scope: Scope, query: TimelineQuery) -> Result<Timeline, ApiError> {
        let forecast = move |forecaster| timeline::forecast(forecaster, query, FORECAST_BUDGET);
        let runs = self.slow_limiter.run(&self.queries, Forecaster::of, forecast).await?;
        self.queries.ask(move |view| timeline::finish(view, scope.as_deref(), runs)).await
    }

    pub(super) async fn why(&self, namespace: String, visible: Scope, query: WhyQuery) -> Result<Why, ApiError> {
        let job = query.job.trim();
        let answer = self.why_from_cache(&namespace, job, visible.clone()).await;
        let is_of_pod = answer.as_ref().ok().is_none_or(|why| why.job.starts_with("pod/"));
        let deployment = match job.split_once('/') {
            Some((kind, name)) => {
                JobKind::named(kind).filter(|kind| kind.suspend_mode == SuspendMode::GateEachPod).map(|_| name)
            }
            None => is_of_pod.then_some(job),
        };
        let answer = match deployment {
            Some(name) => self.refused_deployment(&namespace, name).await.map_or(answer, Ok),
            None => answer,
        };
        match answer {
            Err(unknown) if unknown.code() == StatusCode::BAD_REQUEST => {
                self.why_from_history(namespace, job, visible).await.ok_or(unknown)
            }
            answer => answer,
        }
    }

    async fn why_from_cache(&self, namespace: &str, job: &str, visible: Scope) -> Result<Why, ApiError> {
        let ask = async |limiter: &QueryLimiter, effort| {
            let (namespace, job, visible) = (namespace.to_owned(), job.to_owned(), visible.clone());
            let partial = limiter.run(
                &self.queries,
                move |view| why::begin(view, (&namespace, &job), visible.as_deref()),
                move |partial| partial.map(|(why, next)| (why, next.run_forecast(effort))),
            );
            partial.await?.map_err(bad_request)
        };
        let mut partial = ask(&self.quick_limiter, Effort::ThisJob(QUICK_FORECAST_BUDGET)).await?;
        // A job far back in the queue gets its start from the forecast that the other reports use.
        if matches!(&partial, (_, NextStep::Finish(forecast)) if forecast.was_cut_short) {
            partial = ask(&self.slow_limiter, Effort::AllJobs(FORECAST_BUDGET)).await.unwrap_or(partial);
        }
        match partial {
            (why, NextStep::Finish(forecast)) => {
                self.queries.ask(move |view| why::finish(view, why, *forecast, visible.as_deref())).await
            }
            (why, NextStep::SearchPods(search)) => Ok(self.diagnose_pods(why, search).await),
            (why, NextStep::None | NextStep::Forecast(_)) => Ok(why),
        }
    }

    pub(super) async fn plan(
        &self,
        scope: Scope,
        visible: Scope,
        sender: Option<Name>,
        query: PlanQuery,
    ) -> Result<Plan, ApiError> {
        let planned = self.slow_limiter.run(&self.queries, plan::planner, move |planner| {
            Planner { sender, ..planner }
                .plan(query, [scope.as_deref(), visible.as_deref()], || time_budget(FORECAST_BUDGET))
        });
        planned.await?.map_err(bad_request)
    }

    pub(super) async fn nodes(&self, scope: Scope, NodeQuery { name }: NodeQuery) -> Result<NodeMap, ApiError> {
        let list_failed =
            |cause| ApiError::new(StatusCode::BAD_GATEWAY, format!("Berth cannot list the pods: {cause}"));
        let pods = match self.queries.ask(hardware::pods_on_nodes).await? {
            Some(watched) => Arc::new(watched),
            None => self.pod_lister.pods(&self.client).await.map_err(list_failed)?,
        };
        let namespace = scope.clone();
        let build_map = move |inventory: NodeInventory| inventory.map(&pods, scope.as_deref(), name.as_deref());
        self.slow_limiter
            .run(&self.queries, move |view| hardware::node_inventory(view, namespace.as_deref()), build_map)
            .await
    }

    pub(super) async fn health(&self, scope: Scope) -> Result<Health, ApiError> {
        let on_workers = self.missing_rights(scope.clone()).await?;
        let examined = self.slow_limiter.run(
            &self.queries,
            move |view| health::snapshot(view, scope.as_deref()),
            |snapshot| snapshot.map(HealthSnapshot::check),
        );
        let mut findings = examined.await?.map_err(bad_request)?;
        findings.extend(
            self.certificate.validity().and_then(|validity| expiry_finding(validity, Timestamp::now().as_second())),
        );
        findings.extend(self.database.finding());
        findings.extend(on_workers);
        findings.sort();
        findings.dedup();
        Ok(Health { findings })
    }
}

fn expiry_finding(Range { start, end }: Range<i64>, now: i64) -> Option<Finding> {
    let (date, fix) =
        (Timestamp::from_second(end).ok()?, "renew it, or see why cert-manager or Berth's own rotation has not");
    match end - now {
        ..=0 => Some(Check::Certificates.problem(format!("The webhooks' certificate ended at {date}"), fix)),
        left if left < EXPIRY_WARNING_SECONDS.min((end - start) / 10) => {
            Some(Check::Certificates.warning(format!("The webhooks' certificate ends at {date}"), fix))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use berth_api::finding::Severity;

    #[test]
    fn a_certificate_is_reported_in_the_last_tenth_of_its_life() {
        let severities =
            [800, 950, 1000].map(|now| super::expiry_finding(0..1000, now).map(|finding| finding.severity));
        assert_eq!(severities, [None, Some(Severity::Warning), Some(Severity::Problem)]);
    }
}
