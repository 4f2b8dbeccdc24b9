//! The requests and responses of Berth's aggregated API. The responses are also the commands' `-o json` output, so
//! field names must not change.

mod difference;
mod grouping;
mod history;
mod jobs;
mod nodes;
mod plan;
mod queue;
mod reservation;
mod share;
mod timeline;
mod top;
mod usage;
mod user_filter;
mod why;

use berth_api::finding::Finding;
use serde::{Deserialize, Serialize};

pub use self::difference::{Difference, ShadowDecision};
pub use self::grouping::Grouping;
pub use self::history::{Cursor, History, HistoryQuery, JobName, Selection};
pub use self::jobs::{FlavorAmount, JobCounts, JobFilter, JobList, JobOrder, JobSummary, JobsQuery, PodsOnNode};
pub use self::nodes::{NodeInventory, NodeMap, NodeQuery, NodeUse, PendingPods, PodOnNode};
pub use self::plan::{Effect, Plan, PlanOutcome, PlanQuery};
pub use self::queue::{EstimateStatus, PendingJob, QueueLength, QueueQuery, QueueReport, StartEstimate, UnqueuedJob};
pub use self::reservation::ReservationSummary;
pub use self::share::{Balance, LocalShare, OwnQuota, QuotaOwner, ScorePart, Share, UserShare};
pub use self::timeline::{ForecastBasis, PoolTimeline, Span, SpanJob, Timeline, TimelineQuery};
pub use self::top::{FreeDevices, Pool, Team, TeamUsage, Top, UnavailableNodes, WorkerQuota, WorkerSummary};
pub use self::usage::{Since, Usage, UsageQuery, UsageRow};
pub use self::user_filter::UserFilter;
pub use self::why::{Detail, FailureSummary, JobPhase, LastEviction, StoppingJob, Why, WhyQuery};

/// The `health` report, for `berth doctor`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Health {
    pub findings: Vec<Finding>,
}
