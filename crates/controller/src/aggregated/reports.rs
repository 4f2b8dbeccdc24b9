//! The answers of Berth's own group that take more than one look at the state.
//!
//! A `scope` is the namespace in the path. `known` is the only namespace whose jobs the asker may have named.

use std::sync::Arc;
use std::time::Duration;

use berth_api::finding::{Check, Finding};
use berth_model::jobs::{JobKind, SuspendMode};
use berth_report::answers::{Health, Line, LineQuery, NodeMap, Plan, PlanQuery, Survey, Why, WhyQuery};
use http::StatusCode;
use jiff::Timestamp;

use super::{Desk, Server};
use crate::serving::Refusal;
use crate::state::{Examination, Sequel, allowance};

/// For each forecast of a whole line or a plan.
const TIME_TO_THINK: Duration = Duration::from_secs(1);
/// For the first try at each forecast of one job, which is enough for most.
const TIME_FOR_ONE: Duration = Duration::from_millis(40);
/// A certificate is about to end with less left than this, and than a tenth of its life.
const NOTICE: i64 = 30 * 86_400;

type Scope = Option<String>;

fn bad_request(message: String) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, message)
}

impl Server {
    pub(super) async fn line(&self, scope: Scope, query: LineQuery) -> Result<Line, Refusal> {
        let place = scope.as_ref().map(|name| format!(" that namespace {name} can use")).unwrap_or_default();
        let name = query.queue.as_deref().unwrap_or_default();
        let unknown = format!("there is no ClusterQueue or LocalQueue {name:?}{place}; berth queue lists them");
        let own = scope.clone();
        let estimated = self.slow_desk.work(
            &self.questions,
            move |state| state.sketch(own.as_deref(), &query),
            |sketch| sketch.map(|sketch| sketch.estimate(TIME_TO_THINK)),
        );
        let estimated = estimated.await?.ok_or_else(|| bad_request(unknown))?;
        self.questions.ask(move |state| state.name_awaited(scope.as_deref(), estimated)).await
    }

    pub(super) async fn why(&self, namespace: String, known: Scope, query: WhyQuery) -> Result<Why, Refusal> {
        let job = query.job.trim();
        let answer = self.why_by_state(&namespace, job, known).await;
        let is_of_pod = answer.as_ref().ok().is_none_or(|why| why.job.starts_with("pod/"));
        let deployment = match job.split_once('/') {
            Some((kind, name)) => {
                JobKind::named(kind).filter(|kind| kind.suspend_mode == SuspendMode::GateEachPod).map(|_| name)
            }
            None => is_of_pod.then_some(job),
        };
        match deployment {
            Some(name) => self.refused_deployment(&namespace, name).await.map_or(answer, Ok),
            None => answer,
        }
    }

    async fn why_by_state(&self, namespace: &str, job: &str, known: Scope) -> Result<Why, Refusal> {
        let ask = async |desk: &Desk, patience| {
            let (namespace, job, known) = (namespace.to_owned(), job.to_owned(), known.clone());
            let begun = desk.work(
                &self.questions,
                move |state| state.why((&namespace, &job), known.as_deref()),
                move |begun| {
                    begun.map(|(why, sequel)| match sequel {
                        Sequel::InLine(inquiry) => (why, Some(inquiry.conduct(patience)), None),
                        Sequel::Pods(search) => (why, None, Some(search)),
                        Sequel::None => (why, None, None),
                    })
                },
            );
            begun.await?.map_err(bad_request)
        };
        let mut begun = ask(&self.quick_desk, TIME_FOR_ONE).await?;
        // A job far back in line gets the time that `berth queue` has for it, so that both give the same estimate.
        if begun.1.as_ref().is_some_and(|found| found.was_cut_short) {
            begun = ask(&self.slow_desk, TIME_TO_THINK).await.unwrap_or(begun);
        }
        match begun {
            (why, Some(found), _) => {
                self.questions.ask(move |state| state.conclude(why, found, known.as_deref())).await
            }
            (why, _, Some(search)) => Ok(self.look_at_pods(why, search).await),
            (why, ..) => Ok(why),
        }
    }

    pub(super) async fn plan(&self, scope: Scope, known: Scope, query: PlanQuery) -> Result<Plan, Refusal> {
        let planned = self.slow_desk.work(
            &self.questions,
            |state| state.rehearsal(),
            move |rehearsal| rehearsal.plan(query, [scope.as_deref(), known.as_deref()], || allowance(TIME_TO_THINK)),
        );
        planned.await?.map_err(bad_request)
    }

    pub(super) async fn nodes(&self, scope: Scope) -> Result<NodeMap, Refusal> {
        let unlisted = |cause| Refusal::new(StatusCode::BAD_GATEWAY, format!("Berth cannot list the pods: {cause}"));
        let occupants = match self.questions.ask(|state| state.occupants()).await? {
            Some(watched) => Arc::new(watched),
            None => self.census.occupants(&self.client).await.map_err(unlisted)?,
        };
        let own = scope.clone();
        let drawn = move |survey: Survey| survey.map(&occupants, scope.as_deref());
        self.slow_desk.work(&self.questions, move |state| state.survey(own.as_deref()), drawn).await
    }

    pub(super) async fn health(&self, scope: Scope) -> Result<Health, Refusal> {
        let examined = self.slow_desk.work(
            &self.questions,
            move |state| state.examination(scope.as_deref()),
            |copies| copies.map(Examination::conduct),
        );
        let mut findings = examined.await?.map_err(bad_request)?;
        findings.extend(self.certificate.validity().and_then(|span| ending(span, Timestamp::now().as_second())));
        findings.sort();
        findings.dedup();
        Ok(Health { findings })
    }
}

fn ending([start, end]: [i64; 2], now: i64) -> Option<Finding> {
    let (date, fix) =
        (Timestamp::from_second(end).ok()?, "renew it, or see why cert-manager or Berth's own rotation has not");
    match end - now {
        ..=0 => Some(Check::Certificates.problem(format!("The webhooks' certificate ended at {date}"), fix)),
        left if left < NOTICE.min((end - start) / 10) => {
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
        let severities = [800, 950, 1000].map(|now| super::ending([0, 1000], now).map(|finding| finding.severity));
        assert_eq!(severities, [None, Some(Severity::Warning), Some(Severity::Problem)]);
    }
}
